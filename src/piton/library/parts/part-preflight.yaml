version: 2
goal: The commit to be released is clean and tested, and has release notes
inputs:
  version: {description: the version to release}
  test: {description: a shell command that must exit 0}
nodes:
  clean:
    title: Everything is committed
    run: |
      dirty=$(git status --porcelain -- . ':!.piton')
      if [ -n "$dirty" ]; then
        printf 'Commit or remove these first, so that what is tested is what is released:\n%s\n' "$dirty" >&2
        exit 1
      fi
      git rev-parse HEAD
  test:
    needs: [clean]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
  history:
    needs: [clean]
    run: |
      last=$(git describe --tags --abbrev=0 --exclude "$INPUT_VERSION" --exclude "v$INPUT_VERSION" 2>/dev/null || true)
      echo "Last release: ${last:-none}"
      git log --no-color --no-merges --max-count=500 --stat --format='%n%h %s%n%b' "${last:+refs/tags/$last..}HEAD"
  notes:
    needs: [history, test]
    use: explore
    agent: |
      Write the release notes for ${{ inputs.version }} from the history below.

      Write for people who use the project. Put breaking changes first, each with what to do about it,
      then security fixes, features and fixes. Leave out what no user can notice. Where a commit's
      message is vague, read the code. Follow the style of the project's changelog if it has one.
      Your answer may be published as it is, so give the notes and nothing else: no file or line references.

      If the project's own version field says something other than ${{ inputs.version }}, say that
      you are blocked instead.
outputs:
  commit: ${{ nodes.clean.output }}
  history: ${{ nodes.history.file }}
  notes: ${{ nodes.notes.file }}
