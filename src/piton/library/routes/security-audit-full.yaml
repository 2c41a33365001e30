version: 2
goal: The project is audited against a threat model, and each finding has survived an attempt to refute it
justification: For code that faces strangers or guards something of value. It writes nothing.
inputs:
  task: {default: the whole project, description: what to audit}
  scanner: {default: "", description: "a shell command whose output is evidence, such as `npm audit`"}
jobs: 4
nodes:
  survey:
    graph: part-survey
    with:
      task: "A threat model for a security audit of ${{ inputs.task }}"
      angles:
        surface: Every place where outside input enters (routes, files, queues, arguments, webhooks, model output), and who can send it.
        assets: The data, credentials and powers worth taking, where each is kept, and the trust boundaries and checks around it.
  inspect:
    needs: [survey]
    graph: part-inspect
    with:
      task: "Audit the security of ${{ inputs.task }}."
      notes: ["A survey of the project: ${{ nodes.survey.output.file }}"]
      command: ${{ inputs.scanner }}
      challenge: true
      standard: >-
        A finding names an attacker, what they control, the path from there to the harm, and why nothing
        on that path stops it. High: a stranger or an ordinary user can run code, or read or change what is
        not theirs. Medium: that needs unusual access or settings. Low: a missing second line of defence.
        Work from the code alone and attack no running system. For a secret, quote only its name.
      angles:
        input: Input that reaches a query, shell, path, template, deserializer, outgoing request or prompt; input whose size or shape can exhaust a resource.
        access: Login, sessions and recovery; a check of ownership on every object and tenant; checks that fail open or can be raced.
        secrets: Credentials and personal data in code, logs, errors and URLs; weak randomness; home-made cryptography; certificate checks turned off.
        supply: Dependencies that are unpinned, or vulnerable and really reached; build and CI steps that run strangers' code with secrets; unsafe defaults in deployment.
outputs:
  report: ${{ nodes.inspect.output.report }}
  findings: ${{ nodes.inspect.output.findings }}
