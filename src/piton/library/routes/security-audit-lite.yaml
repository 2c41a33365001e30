version: 2
goal: The likeliest ways into the project are checked, and each finding points at a line that exists
justification: A first pass, or a look at one component. It writes nothing. Use security-audit-full before exposing something to strangers.
inputs:
  task: {default: the whole project, description: what to audit}
  scanner: {default: "", description: "a shell command whose output is evidence, such as `npm audit`"}
nodes:
  survey:
    graph: part-survey
    with:
      task: "A security audit of ${{ inputs.task }}"
      angles:
        surface: Where outside input enters, who can send it, what is worth protecting, and where identity and permissions are checked.
  inspect:
    needs: [survey]
    graph: part-inspect
    with:
      task: "Audit the security of ${{ inputs.task }}."
      notes: ["A survey of the project: ${{ nodes.survey.output.file }}"]
      command: ${{ inputs.scanner }}
      standard: >-
        A finding names an attacker, what they control, the path from there to the harm, and why nothing
        on that path stops it. High: a stranger or an ordinary user can run code, or read or change what is
        not theirs. Medium: that needs unusual access or settings. Low: a missing second line of defence.
        Work from the code alone and attack no running system. For a secret, quote only its name.
      angles:
        paths: Follow each entry point to the queries, files, commands and responses that it reaches. Look for injection, a missing permission check and exposed secrets.
outputs:
  report: ${{ nodes.inspect.output.report }}
  findings: ${{ nodes.inspect.output.findings }}
