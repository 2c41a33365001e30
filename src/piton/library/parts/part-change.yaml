version: 2
goal: A change is built, passes the tests, and is accepted by each of its reviewers
inputs:
  task: {description: what to change}
  test: {description: a shell command that must exit 0}
  writes: {type: list, description: globs of the files that may change}
  notes: {type: list, description: "the plan or diagnosis, and the criteria, each as `LABEL: PATH`"}
  reviews: {type: object, description: a short name for each review -> what it looks for}
  slices: {type: list, default: [], description: "pieces to build side by side first, each with `work` and `files`"}
nodes:
  # A route asks with $NEW_TEST and not with an input, which a user's own part-change would lack.
  new_test:
    title: Whether a test must fail without the change
    call: piton.library.steps:needs_new_test
  slice:
    for_each: inputs.slices
    use: build
    writes: ["${{ item.files }}"]
    agent: |
      Build one slice of this change: ${{ inputs.task }}

      Your slice: ${{ item.work }}

      Others are building the other slices in this folder now, so keep to the interfaces in the plan,
      and run only your own tests. If you need a change in a file that is not yours, leave it and
      say so: one engineer joins the slices afterwards.

      ${{ inputs.notes | join('\n\n') }}
  build: &build
    needs: [slice, new_test]
    if: nodes.new_test.output
    fails_before: true
    use: build
    writes: ["${{ inputs.writes }}"]
    agent: |
      ${{ 'The slices of this change are built. Join them and finish it:' if inputs.slices else 'Make this change:' }} ${{ inputs.task }}

      Where there is a plan or a diagnosis below, follow it, and say so if the code proves it wrong.
      Every changed behaviour needs a test that fails without the change. Do not weaken, skip or
      delete a test to get a pass. Update documentation that the change makes untrue, and leave
      unrelated code as it is. Reviewers will see the patch and the test output, but not your answer.

      ${{ inputs.notes | join('\n\n') }}
    check: [[bash, -eo, pipefail, -c, "${{ inputs.test }}"]]
    attempts: 3
  # The same work, where no test can fail first: a refactoring, or slices that already pass.
  finish:
    <<: *build
    if: not nodes.new_test.output
    fails_before: false
  built:
    needs: [build, finish]
    join: any
  review:
    needs: [slice, built]
    for_each: inputs.reviews.keys()
    gate: |
      Review the change that was made for this: ${{ inputs.task }}

      Your concern: ${{ inputs.reviews[item] }}

      Read the changed files whole, not only the patch. Give each finding a `path:line` and the input
      or sequence that goes wrong. Taste, and faults that were there before, are no reason to revise.

      ${{ inputs.notes | join('\n\n') }}
    back:
      - {to: build, max: 2, if: nodes.new_test.output and nodes.review.verdict == 'revise'}
      - {to: finish, max: 2, if: not nodes.new_test.output and nodes.review.verdict == 'revise'}
outputs:
  account: ${{ nodes.build.output if nodes.new_test.output else nodes.finish.output }}
  reviews: ${{ nodes.review.output }}
