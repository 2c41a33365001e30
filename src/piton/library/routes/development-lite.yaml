version: 2
goal: A contained change is planned, built, reviewed and tested
justification: For one area and one writer. It stops before building if the work turns out to need development-full.
inputs:
  task: {description: what to build}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
  new_test: {type: boolean, default: true, description: "whether a test must fail without the change; false for a refactoring"}
tests:
  - "**/{test,tests,spec,__tests__,__snapshots__,testdata}/**"
  - "**/{test_*.py,tests.py,*_test.*,*_spec.*,*.test.*,*.spec.*,*.bats}"
  - "**/*{Test,Tests}.{java,kt,scala,cs,php,swift}"
verify: prove
nodes:
  plan:
    use: explore
    agent: |
      Plan this change: ${{ inputs.task }}

      Read the code that it touches and the nearest feature like it. In under 400 words give the
      acceptance criteria as observable behaviour, the files to change, the helpers to reuse and the
      tests to add. Say whether it touches stored data, a public interface, authentication or concurrency.
  screen:
    needs: [plan]
    graph: part-screen
    with: {task: "${{ inputs.task }}", notes: ["The plan: ${{ nodes.plan.file }}"], full: development-full}
  change:
    needs: [plan, screen]
    graph: part-change
    env: {NEW_TEST: "${{ inputs.new_test }}"}
    with:
      task: ${{ inputs.task }}
      test: ${{ inputs.test }}
      writes: ${{ inputs.writes }}
      notes: ["The plan: ${{ nodes.plan.file }}"]
      reviews:
        correct: Is each criterion met and tested, are errors and edge cases handled, and is there nothing in the patch that was not asked for?
  prove:
    needs: [change]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
outputs:
  report: ${{ nodes.change.output.account }}
