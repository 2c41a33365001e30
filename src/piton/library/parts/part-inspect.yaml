version: 2
goal: Faults are looked for from several angles, and only those that hold up are reported
inputs:
  task: {description: what to inspect}
  angles: {type: object, description: a short name for each angle -> what to look for}
  standard: {description: "what counts as a finding, and how its severity is set"}
  notes: {type: list, description: "what earlier steps found, each as `LABEL: PATH`"}
  command: {default: "", description: "a shell command whose output is evidence, whatever its exit status"}
  challenge: {type: boolean, default: false, description: whether a second agent tries to refute each finding}
nodes:
  measure:
    run: |
      if [ -z "$INPUT_COMMAND" ]; then echo "No command was given, so nothing was run."; exit; fi
      printf '$ %s\n' "$INPUT_COMMAND"
      status=0
      sh -c "$INPUT_COMMAND" 2>&1 || status=$?
      echo "exit status $status"
      [ $status -ne 126 ] && [ $status -ne 127 ]
  find:
    needs: [measure]
    for_each: inputs.angles.keys()
    use: explore
    agent: |
      ${{ inputs.task }}

      Your angle: ${{ inputs.angles[item] }}

      ${{ inputs.standard }}

      Before you report a fault, look for the guard, caller or test that would make it harmless.
      `quote` is one line copied exactly from `file` as it is now; Piton looks it up, and sets aside
      a finding whose line is not there. An empty list is a good answer when it is true.
      Under `covered`, say what you examined and what you did not reach.

      ${{ inputs.notes | join('\n\n') }}
    attempts: 2
    schema:
      type: object
      required: [findings, covered]
      additionalProperties: false
      properties:
        covered: {type: string}
        findings:
          type: array
          items:
            type: object
            required: [title, severity, file, line, quote, scenario, fix]
            additionalProperties: false
            properties:
              title: {type: string}
              severity: {type: string, enum: [high, medium, low]}
              file: {type: string}
              line: {type: integer}
              quote: {type: string}
              scenario: {type: string}
              fix: {type: string}
  citations:
    needs: [find]
    call: piton.library.steps:check_citations
    with: {claims: "${{ nodes.find.output | map(attribute='findings') }}"}
  challenge:
    needs: [citations]
    if: inputs.challenge and nodes.citations.output.confirmed | length > 0
    # One agent for each file, so that findings which share a cause are judged together.
    for_each: nodes.citations.output.confirmed | map(attribute='file') | unique(case_sensitive=true)
    jobs: 4
    use: explore
    tier: high
    agent: |
      Someone reports these faults. Try to refute each one.

      ${{ nodes.citations.output.confirmed | selectattr('file', 'eq', item) }}

      ${{ inputs.standard }}

      Walk each scenario through the real code, from an entry point that can be reached. Answer with
      its title and one of: "stands", with the path that you traced; "refuted", with the `path:line`
      that prevents it; "undecided", with the experiment that would tell. Correct a wrong severity.
  report:
    needs: [measure, citations, challenge]
    join: any
    agent: |
      Write the report of this work. ${{ inputs.task }}

      Open with one line that says whether anything needs action now. List the `confirmed` findings
      below, gravest first, merging those with one cause: `path:line`, what goes wrong and when, and
      the fix. Leave out any that a challenge refuted, and mark the undecided. Give the `unconfirmed`
      ones a line each, as claims whose quoted code was not found. Add no finding of your own.

      Close with what was run, and with what was and was not examined:
      ${{ nodes.find.output | map(attribute='covered') | join('\n') }}
outputs:
  report: ${{ nodes.report.output }}
  findings: ${{ nodes.citations.output.confirmed }}
