version: 2
goal: A change is built, tested and reviewed on a branch of its own, and opened as a pull request
justification: For a contained change in a repository on GitHub. Your checkout is not touched, and nothing is pushed until you approve.
inputs:
  task: {description: what to build or fix}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
  new_test: {type: boolean, default: true, description: "whether a test must fail without the change; false for a refactoring"}
  branch: {default: "", description: "the new branch's name; by default piton/RUN"}
  into: {default: "", description: "the branch to merge into; by default the repository's main one"}
  remote: {default: origin, description: the git remote to push to}
isolation: run
workspace:
  # Uncommitted files stay out, so that the code that is tested is the code that is pushed.
  base: HEAD
  branch: ${{ inputs.branch or 'piton/' ~ run.id }}
  link: [.venv, node_modules]
tests:
  - "**/{test,tests,spec,__tests__,__snapshots__,testdata}/**"
  - "**/{test_*.py,tests.py,*_test.*,*_spec.*,*.test.*,*.spec.*,*.bats}"
  - "**/*{Test,Tests}.{java,kt,scala,cs,php,swift}"
verify: prove
nodes:
  start:
    title: gh and the remote are there, before any agent is paid
    run: |
      command -v gh >/dev/null || { echo "gh is not on PATH. Install GitHub's command line." >&2; exit 1; }
      git remote get-url -- "$INPUT_REMOTE" >/dev/null
      git rev-parse HEAD
  change:
    needs: [start]
    graph: part-change
    env: {NEW_TEST: "${{ inputs.new_test }}"}
    with:
      task: ${{ inputs.task }}
      test: ${{ inputs.test }}
      writes: ${{ inputs.writes }}
      notes: []
      reviews:
        correct: Does it do what was asked, with errors and edge cases handled and tested, and is there nothing in the patch that was not asked for?
  prove:
    needs: [change]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
  commit:
    needs: [prove]
    title: The commit that was tested
    env: {START: "${{ nodes.start.output }}"}
    run: |
      git diff --exit-code --stat HEAD >&2 || { echo "The tests changed these files, so the commit is not what they saw." >&2; exit 1; }
      if git diff --quiet "$START" HEAD; then echo "Nothing changed, so there is nothing to open." >&2; exit 1; fi
      git rev-parse HEAD
  pushed:
    needs: [commit]
    title: The commits that the remote lacks, which may include your own
    run: git log --no-color --format='%h %s' HEAD --not --remotes="$INPUT_REMOTE"
  describe:
    needs: [change, commit]
    tier: low
    agent: |
      Write the title and the summary of the pull request for this change: ${{ inputs.task }}

      Its author's account: ${{ nodes.change.output.account }}

      Read the changed files. Say what the change does and why, in a paragraph or two. Say nothing
      of test results or reviews: Piton adds those from its own records.
    attempts: 2
    schema:
      type: object
      required: [title, summary]
      additionalProperties: false
      properties:
        title: {type: string, minLength: 1, maxLength: 200}
        summary: {type: string, minLength: 1, maxLength: 10000}
  body:
    needs: [describe]
    call: piton.library.steps:pull_request_body
    with:
      summary: ${{ nodes.describe.output.summary }}
      test: ${{ inputs.test }}
      commit: ${{ nodes.commit.output }}
  approve:
    needs: [body, pushed]
    approve: |
      Push ${{ run.branch }} to ${{ inputs.remote }}, and open this pull request?

      ${{ nodes.pushed.output }}

      # ${{ nodes.describe.output.title }}

      ${{ nodes.body.output }}
    covers: [push, open]
  push:
    needs: [approve]
    run: [git, push, --, "${{ inputs.remote }}", "${{ nodes.commit.output }}:refs/heads/${{ run.branch }}"]
    access: external
    # Pushing one commit twice does no harm.
    effect: repeatable
    inherit_env: &credentials [GH_*, GITHUB_TOKEN, GIT_SSH, GIT_SSH_COMMAND, GIT_ASKPASS, DBUS_SESSION_BUS_ADDRESS]
  open:
    needs: [push]
    env:
      TITLE: ${{ nodes.describe.output.title }}
      BODY: ${{ nodes.body.file }}
    run: gh pr create --head "$PITON_BRANCH" ${INPUT_INTO:+--base "$INPUT_INTO"} --title "$TITLE" --body-file "$BODY"
    access: external
    inherit_env: *credentials
    reconcile: |
      url=$(gh pr list --head "$PITON_BRANCH" --json url --jq '.[].url')
      [ -n "$url" ] || exit 10
      echo "$url"
outputs:
  url: ${{ nodes.open.output }}
  branch: ${{ run.branch }}
  commit: ${{ nodes.commit.output }}
