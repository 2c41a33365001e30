version: 2
goal: A hard bug is reproduced, its cause is shown by experiment, and it is fixed wherever it occurs
justification: For a bug with several possible causes, or one that was "fixed" before. Each hypothesis is tested apart, and the diagnosis is judged before the fix.
inputs:
  task: {description: "the symptom: what was done, what was expected and what happened"}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
tests:
  - "**/{test,tests,spec,__tests__,__snapshots__,testdata}/**"
  - "**/{test_*.py,tests.py,*_test.*,*_spec.*,*.test.*,*.spec.*,*.bats}"
  - "**/*{Test,Tests}.{java,kt,scala,cs,php,swift}"
verify: prove
jobs: 4
nodes:
  reproduce:
    graph: part-reproduce
    with: {task: "${{ inputs.task }}", test: "${{ inputs.test }}", writes: "${{ inputs.writes }}"}
  suspects:
    needs: [reproduce]
    use: explore
    tools: [shell]
    agent: |
      List what could cause this bug: ${{ inputs.task }}

      Read the failing path and its recent history. Give up to four hypotheses that differ in
      mechanism, the likeliest first; consider state, order, configuration and dependencies as well as
      logic. For each, give an observation that would come out one way if it is true and another if not.

      ${{ nodes.reproduce.output.notes | join('\n\n') | trusted }}
    attempts: 2
    schema:
      type: object
      required: [hypotheses]
      additionalProperties: false
      properties:
        hypotheses:
          type: array
          minItems: 1
          maxItems: 4
          items:
            type: object
            required: [cause, experiment]
            additionalProperties: false
            properties: {cause: {type: string}, experiment: {type: string}}
  experiment:
    needs: [suspects]
    for_each: nodes.suspects.output.hypotheses
    use: explore
    tools: [shell]
    agent: |
      Test one hypothesis about this bug: ${{ inputs.task }}

      Hypothesis: ${{ item.cause }}
      Experiment: ${{ item.experiment }}

      Try to prove it false. To add logging or try an edit, copy the project to a temporary folder.
      Answer "supported", "refuted" or "inconclusive", with the commands that you ran and what they printed.
  diagnose:
    needs: [suspects, experiment]
    use: explore
    tier: high
    tools: [shell]
    agent: |
      From the experiments below, state the cause of this bug: ${{ inputs.task }}

      Give the `path:line`, each step from there to the symptom with the observation behind it, and
      why the tests missed it. If every hypothesis fell, follow what the experiments did show.
      Search for the same mistake elsewhere. End with the smallest fix that covers every place.
  judge:
    needs: [diagnose]
    gate: |
      Does this diagnosis explain the bug? ${{ inputs.task }}

      The diagnosis:
      ${{ nodes.diagnose.output }}

      Follow the chain in the code yourself. Revise if a link is a guess, if part of the symptom is
      left unexplained, or if the log shows a different failure from the one reported.

      ${{ nodes.reproduce.output.notes | join('\n\n') | trusted }}
    back: {to: diagnose, max: 1}
  fix:
    needs: [reproduce, judge]
    graph: part-change
    env: {NEW_TEST: "true"}
    with:
      task: "Fix this bug at its cause, leaving the test that reproduces it as it is: ${{ inputs.task }}"
      test: ${{ inputs.test }}
      writes: ${{ inputs.writes }}
      notes: "${{ ['The diagnosis: ' ~ nodes.diagnose.file] + nodes.reproduce.output.notes }}"
      reviews:
        cause: Does the patch remove the diagnosed cause in every place that the diagnosis names? Is the reproducing test untouched?
        fallout: Does any caller rely on the old behaviour? Has the bug left bad data behind that the patch does not deal with?
  prove:
    needs: [fix]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
  report:
    needs: [diagnose, fix, prove]
    tier: low
    agent: |
      Write a short account of this bug for the project's maintainers: ${{ inputs.task }}

      Give the cause, the fix, the test that now guards it, why it was not caught, and anything left
      to do, such as data to repair. Claim nothing that the records below do not show.
outputs:
  cause: ${{ nodes.diagnose.output }}
  report: ${{ nodes.report.output }}
