version: 2
goal: A bug is reproduced by a failing test, fixed at its cause, and the tests pass
justification: For a bug that can be made to happen. Piton sees the tests fail before the fix and pass after it.
inputs:
  task: {description: "the symptom: what was done, what was expected and what happened"}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
tests:
  - "**/{test,tests,spec,__tests__,__snapshots__,testdata}/**"
  - "**/{test_*.py,tests.py,*_test.*,*_spec.*,*.test.*,*.spec.*,*.bats}"
  - "**/*{Test,Tests}.{java,kt,scala,cs,php,swift}"
verify: prove
nodes:
  reproduce:
    graph: part-reproduce
    with: {task: "${{ inputs.task }}", test: "${{ inputs.test }}", writes: "${{ inputs.writes }}"}
  diagnose:
    needs: [reproduce]
    use: explore
    tools: [shell]
    agent: |
      Find the cause of this bug: ${{ inputs.task }}

      First make sure that the log shows this bug and not another failure. Follow the wrong value back
      to the first place where it is wrong. Answer with that `path:line`, the chain from there to the
      symptom, the smallest fix, and what else that fix would affect.

      ${{ nodes.reproduce.output.notes | join('\n\n') | trusted }}
  screen:
    needs: [diagnose]
    graph: part-screen
    with: {task: "Fix this bug: ${{ inputs.task }}", notes: ["The diagnosis: ${{ nodes.diagnose.file }}"], full: debugging-full}
  fix:
    needs: [reproduce, diagnose, screen]
    graph: part-change
    env: {NEW_TEST: "true"}
    with:
      task: "Fix this bug at its cause, leaving the test that reproduces it as it is: ${{ inputs.task }}"
      test: ${{ inputs.test }}
      writes: ${{ inputs.writes }}
      notes: "${{ ['The diagnosis: ' ~ nodes.diagnose.file] + nodes.reproduce.output.notes }}"
      reviews:
        cause: Does the patch remove the cause, or only hide the symptom with a special case, a retry or a swallowed error? Is the reproducing test untouched?
  prove:
    needs: [fix]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
outputs:
  cause: ${{ nodes.diagnose.output }}
  report: ${{ nodes.fix.output.account }}
