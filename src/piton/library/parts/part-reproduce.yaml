version: 2
goal: A bug is pinned down by a test that Piton has seen fail
inputs:
  task: {description: the symptom}
  test: {description: the shell command that runs the tests}
  writes: {type: list, description: globs of the files that may change}
nodes:
  reproduce:
    use: build
    writes: ["${{ inputs.writes }}"]
    agent: |
      Reproduce this bug, and do not fix it: ${{ inputs.task }}

      Add the smallest test that asserts the right behaviour and fails because of this bug, where
      `${{ inputs.test }}` will run it. If such a test exists already, add none. Change no other code.
      Run it and read the failure: an import error or a typo is no reproduction.
      Answer with the test's name, what it expects and what happens instead. If you cannot make the
      bug appear, say that you are blocked, with what you tried and what you need to know.
  fails:
    needs: [reproduce]
    title: The tests fail before the fix
    run: |
      status=0
      bash -eo pipefail -c "$INPUT_TEST" 2>&1 || status=$?
      case $status in
        0) echo "The tests pass, so they do not reproduce the bug." >&2; exit 1 ;;
        126 | 127) echo "The test command could not be run." >&2; exit 2 ;;
      esac
    back: {to: reproduce, max: 1, if: nodes.fails.exit_code == 1}
outputs:
  notes: "${{ ['The test that reproduces the bug: ' ~ nodes.reproduce.file, 'The log of its failure: ' ~ nodes.fails.file] }}"
