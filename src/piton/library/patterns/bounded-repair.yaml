version: 2
goal: A change passes its tests, after at most one repair aimed at the diagnosed cause
justification: For work whose first try may fail. A failure gets one diagnosis and one repair, then the run stops and says so.
inputs:
  task: {description: what to change}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
verify: reverify
nodes:
  make:
    use: build
    writes: ["${{ inputs.writes }}"]
    agent: |
      Do this task: ${{ inputs.task }}

      Read the surrounding code and its tests first. Where behaviour changes, add a test that fails
      without your change. Afterwards Piton runs: ${{ inputs.test }}
  first-test:
    needs: [make]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
    optional: true
  repair:
    needs: [make, first-test]
    if: nodes['first-test'].status == 'failed'
    use: build
    writes: ["${{ inputs.writes }}"]
    agent: |
      This task was attempted, and `${{ inputs.test }}` failed: ${{ inputs.task }}

      You have the only repair. Before you edit, read the failure below and name its kind:
      - The code is wrong: mend the cause, not the symptom, and touch nothing else.
      - A test is wrong: change it only if the task itself makes its expectation obsolete.
      - A tool, a service or a permission is missing: no edit will help, so say that you are blocked.
      - The output does not say: run the failing test alone until it does.

      Answer with the kind, the cause and what you changed.
  reverify:
    needs: [first-test, repair]
    join: any
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
  report:
    needs: [make, repair, reverify]
    join: any
    tier: low
    agent: |
      Tell the user, in at most ten lines, what came of this task: ${{ inputs.task }}

      Name the files that changed and what the last test run showed. If a repair ran, say what had
      failed and why. If the first run failed and the cause was never found, say that the tests may be flaky.
outputs:
  report: ${{ nodes.report.output }}
  repaired: ${{ nodes.repair.status == 'passed' }}
