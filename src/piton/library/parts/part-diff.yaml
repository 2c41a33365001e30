version: 2
goal: The change under review is captured from git
inputs:
  base: {description: the branch or commit to compare with}
nodes:
  diff:
    run: |
      base=$(git merge-base --end-of-options "$INPUT_BASE" HEAD)
      new=$(git ls-files --others --exclude-standard -- . ':!.piton')
      if git diff --quiet "$base" -- . && [ -z "$new" ]; then
        echo "Nothing differs from $INPUT_BASE. Pass -i base=BRANCH to review a branch's commits." >&2
        exit 1
      fi
      echo "Commits:"
      git log --no-color --format='%h %s%n%b' "$base..HEAD"
      printf 'New files that git does not track yet, to be read whole:\n%s\n\n' "$new"
      git diff --no-color --no-ext-diff --no-textconv --relative --stat --patch "$base"
outputs:
  file: ${{ nodes.diff.file }}
