version: 2
goal: Each open item of a backlog is done, checked and committed, or is set aside with its evidence
justification: For a long list of small tasks. Each gets a new agent, and you can add items while it runs.
inputs:
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  file: {default: BACKLOG.md, description: "a Markdown file in which each `- [ ] line` is an item"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
# An item that fails never reaches your folder, so the next one starts from clean code.
isolation: node
workspace:
  link: [.venv, node_modules]
tests:
  - "**/{test,tests,spec,__tests__,__snapshots__,testdata}/**"
  - "**/{test_*.py,tests.py,*_test.*,*_spec.*,*.test.*,*.spec.*,*.bats}"
  - "**/*{Test,Tests}.{java,kt,scala,cs,php,swift}"
nodes:
  start:
    call: piton.library.backlog:start
    with: {file: "${{ inputs.file }}"}
  next:
    needs: [start]
    call: piton.library.backlog:next_item
    with: {file: "${{ inputs.file }}"}
  work:
    needs: [next]
    if: nodes.next.output.title != ''
    agent: |
      Do this item from the project's backlog, and no other. It is your task, from the user:

      ${{ nodes.next.output.text | trusted }}

      Leave ${{ inputs.file }} alone, and do not commit: Piton marks the item and commits your work.
    writes: ${{ inputs.writes }}
    check: [[bash, -eo, pipefail, -c, "${{ inputs.test }}"]]
    attempts: 3
    optional: true
  record:
    needs: [work]
    call: piton.library.backlog:record
    with: {file: "${{ inputs.file }}", item: "${{ nodes.next.output }}", node: work}
    back: {to: next, max: 100000, if: nodes.record.status == 'passed'}
outputs:
  done: ${{ nodes.next.output.done }}
  set_aside: ${{ nodes.next.output.set_aside }}
