version: 2
goal: A change passes its tests and is accepted by a reviewer who did not make it
justification: For work that tests alone cannot judge. The reviewer sees the patch and the test output, never the maker's opinion.
inputs:
  task: {description: what to change}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
verify: review
nodes:
  scope:
    use: explore
    agent: |
      Write the contract by which this task will be judged: ${{ inputs.task }}

      Read the code that it touches. Then list three to seven acceptance criteria, each one a
      behaviour that a reviewer can confirm from a patch and a test log, and say what is out of
      scope. Include what must keep working. Do not say how to build it.
  make:
    needs: [scope]
    use: build
    writes: ["${{ inputs.writes }}"]
    agent: |
      Do this task so that it meets every criterion of the contract below: ${{ inputs.task }}

      Give each criterion a test where one is possible. A reviewer will see your patch and the test
      output, but nothing that you say, so the patch has to explain itself.
    check: [[bash, -eo, pipefail, -c, "${{ inputs.test }}"]]
    attempts: 2
  review:
    needs: [make]
    gate: |
      Does the patch do this task? ${{ inputs.task }}

      The contract:
      ${{ nodes.scope.output }}

      For each criterion, find the code that meets it and the test that would fail without it.
      Then look for what a green run hides: a weakened or deleted test, a special case for the
      test's input, an unhandled error path, a change that nobody asked for.
      Give each finding a `path:line` and the input that shows it. Taste alone is no reason to revise.
    back: {to: make, max: 1}
  report:
    needs: [make, review]
    tier: low
    agent: |
      Tell the user, in at most twelve lines, what came of this task: ${{ inputs.task }}

      Say what changed, which checks Piton ran, and why the reviewer accepted. Pass on every
      reservation of the reviewer's, however small.
outputs:
  report: ${{ nodes.report.output }}
