version: 2
goal: A feature is planned, built by one writer, reviewed, and tested again as it finally stands
justification: For a change that needs thought before code. The last test run comes after the last edit, whatever happened before it.
inputs:
  task: {description: what to build}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
verify: final-test
nodes:
  scope:
    tier: low
    agent: |
      Restate this request as acceptance criteria: ${{ inputs.task }}

      Write each as a behaviour that a user or caller could observe, including what happens on bad
      input and what must not change. List what is out of scope, and the assumptions that you made.
      If a wrong assumption would waste the whole build, ask instead.
  inspect:
    needs: [scope]
    use: explore
    agent: |
      Find out what the builder of this must know: ${{ inputs.task }}

      Report with `path:line`: where the behaviour belongs, who calls that code, helpers that already
      do part of the job, the nearest feature to imitate, and how this area is tested.
      Note stored data and public interfaces that the change could break.
  plan:
    needs: [scope, inspect]
    agent: |
      Plan the smallest change that meets the criteria below: ${{ inputs.task }}

      Give the steps in order, each with its files. Map every criterion to the test that will prove it.
      Name the one design choice that matters most, and the option that you turned down.
      Only files that match one of the globs ${{ inputs.writes }} may change.
  implement:
    needs: [scope, inspect, plan]
    use: build
    writes: ["${{ inputs.writes }}"]
    agent: |
      Build this, with its tests, by the plan below: ${{ inputs.task }}

      Where the code proves the plan wrong, follow the criteria and say where you left the plan.
      Update the documentation that your change makes untrue. Do not weaken or skip a test.
    check: [[bash, -eo, pipefail, -c, "${{ inputs.test }}"]]
    attempts: 3
  review:
    needs: [implement]
    gate: |
      Would you merge this patch? The request: ${{ inputs.task }}

      The criteria:
      ${{ nodes.scope.output }}

      Trace each criterion through the code and to a test that would fail without it. Check the
      callers of whatever changed, the error paths, and the edges: empty, huge, repeated, concurrent.
      Revise for a defect, an untested criterion or an unasked change, and give `path:line` for each.
    back: {to: implement, max: 1}
  final-test:
    needs: [review]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
  report:
    needs: [scope, implement, review, final-test]
    tier: low
    agent: |
      Write the description of this change for its pull request: ${{ inputs.task }}

      Say what it does and why, which files changed, and what the final test run showed. List the
      assumptions made and the reviewer's reservations. Claim nothing that the records below do not show.
outputs:
  report: ${{ nodes.report.output }}
