version: 2
goal: One small change is made, and the test command passes afterwards
justification: For work with one obvious route. It adds a written scope and a test run that the maker cannot skip.
inputs:
  task: {description: what to change}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
verify: verify
nodes:
  scope:
    use: explore
    tier: low
    agent: |
      Scope this task for the engineer who will do it: ${{ inputs.task }}

      Read only as much of the project as you need to answer, in under 300 words:
      1. What will be observably true when it is done?
      2. Which files must change, and which nearby code shows the convention to follow?
      3. What looks related but should be left alone?

      If the task can be read in two ways that lead to different code, ask instead of choosing.
  execute:
    needs: [scope]
    use: build
    writes: ["${{ inputs.writes }}"]
    agent: |
      Do this task, within the scope given below: ${{ inputs.task }}

      Where behaviour changes, add a test that fails without your change. Do not weaken or skip a
      test to make it pass. Afterwards Piton runs: ${{ inputs.test }}
  verify:
    needs: [execute]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
  report:
    needs: [execute, verify]
    tier: low
    agent: |
      Tell the user, in at most ten lines, what came of this task: ${{ inputs.task }}

      Name the files that changed and what the test run showed. Take both from Piton's records
      below rather than from the maker's account. End with whatever the tests did not cover.
outputs:
  report: ${{ nodes.report.output }}
