version: 2
goal: Each requirement of a standard is graded against the project, on evidence that was checked
justification: For "is it really done?". It changes nothing, and Piton confirms that every quoted line exists.
inputs:
  task: {description: "what to audit against what, such as `the API against docs/spec.md`"}
  test: {default: "", description: a shell command whose result is evidence}
verify: review
jobs: 4
nodes:
  authority:
    use: explore
    agent: |
      Find what this audit must be measured against: ${{ inputs.task }}

      The authority is the specification, policy, ticket or checklist, never the code under audit.
      Break it into single requirements that can each be graded alone, keeping its wording and saying
      where each one stands. Put them in at most six groups by the part of the project that they concern.
      If there is no such document and the task lists no requirements, ask for them.
    attempts: 2
    schema:
      type: object
      required: [groups]
      additionalProperties: false
      properties:
        groups:
          type: array
          minItems: 1
          maxItems: 6
          items: {type: array, minItems: 1, items: {type: string}}
  evidence:
    needs: [authority]
    for_each: nodes.authority.output.groups
    use: explore
    agent: |
      Gather evidence on these requirements, as part of this audit: ${{ inputs.task }}

      ${{ item | join('\n') }}

      For each one, find the code that meets it, follow it far enough to know that it is reached, and
      find the test that exercises it. Quote the lines with `path:line`. A comment, a name or a
      changelog entry is a claim, not evidence. Where you find nothing, say how you searched.
  tests:
    if: inputs.test != ''
    run: bash -eo pipefail -c "$INPUT_TEST" 2>&1 && echo "exit status 0" || echo "exit status $?"
  reconcile:
    needs: [authority, evidence, tests]
    join: any
    use: explore
    agent: |
      Grade every requirement of this audit from the evidence below: ${{ inputs.task }}

      complete: built, reached and shown to work. partial: a named part is absent.
      missing: searched for and not there. blocked: it cannot be examined from here.
      unproven: it seems to be there, but nothing shows that it works.

      Give each the one line that best supports its grade, quoted exactly, since Piton looks it up.
      For something missing or blocked, quote the line of the authority that demands it.
    attempts: 2
    schema:
      type: object
      required: [items]
      additionalProperties: false
      properties:
        items:
          type: array
          minItems: 1
          items:
            type: object
            required: [requirement, grade, why, file, line, quote]
            additionalProperties: false
            properties:
              requirement: {type: string}
              grade: {type: string, enum: [complete, partial, missing, blocked, unproven]}
              why: {type: string}
              file: {type: string}
              line: {type: integer}
              quote: {type: string}
  citations:
    needs: [reconcile]
    call: piton.library.steps:check_citations
    with: {claims: "${{ nodes.reconcile.output['items'] }}"}
  review:
    needs: [citations, tests]
    join: any
    gate: |
      Are the grades of this audit sound? ${{ inputs.task }}

      The requirements:
      ${{ nodes.authority.output.groups }}

      You judge the audit, not the project: a correct grade of "missing" is good work. Revise if a
      requirement has no grade, if a grade of "complete" or "partial" is among the `unconfirmed`
      citations below, or if the cited code does not bear out its grade when you open it.
    back: {to: reconcile, max: 1}
  report:
    needs: [citations, review]
    tier: low
    agent: |
      Write the report of this audit: ${{ inputs.task }}

      Open with the count for each grade. Then give a table of requirement, grade and `path:line`,
      worst first, and what would close each gap. Change no grade.
outputs:
  report: ${{ nodes.report.output }}
  items: ${{ nodes.reconcile.output['items'] }}
