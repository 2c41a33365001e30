version: 2
goal: A library graph is chosen for a task, and fitted to it and to this project
inputs:
  task: {description: what the user wants}
  catalog: {type: object, description: the name of each graph on offer -> what it is for}
nodes:
  pick:
    agent: |
      Choose the graph for this task. Do none of the work.

      ${{ inputs.task }}

      Choose by what the user must have in hand at the end: a plan, a design, changed code, a fix,
      findings, an answer or a release. Take the smallest graph that can prove it. A `-lite` graph will
      do if the goal is settled, one area and one writer suffice, the work can be undone, and it
      touches no stored data, public interface or security. For a task with several phases, choose for the first.

      The graphs:
      ${{ inputs.catalog.items() | map('join', ': ') | join('\n') }}
    attempts: 2
    schema:
      type: object
      required: [graph, why]
      additionalProperties: false
      properties: {graph: {type: string}, why: {type: string}}
  source:
    needs: [pick]
    call: piton.library.steps:graph_text
    with: {name: "${{ nodes.pick.output.graph }}", offered: "${{ inputs.catalog.keys() }}"}
    back: {to: pick, max: 1}
  retarget:
    needs: [source]
    agent: |
      Fit a graph to this task. Do none of the work.

      ${{ inputs.task }}

      The graph:
      ${{ nodes.source.output }}

      goal: one sentence on what will be true when this task is done.
      inputs: a value for each input that has no default, and for any whose default does not fit. Keep
        every detail of the user's request in them. Take commands from the project's own Makefile, CI or
        docs; never invent one, and never give one that cannot fail. Narrow `writes` where you can.
      patch: a JSON merge patch over the graph, in which null removes a key. Usually {}. Use it to drop
        a step whose result the user already has (and mend what needed it), or to sharpen a prompt.
        Keep the checks, reviews and approvals. If the graph changes code, make its top-level `tests`
        a list of globs that covers this project's test files.

      If an earlier answer is quoted below with `problems`, give it again with those mended.
    attempts: 2
    schema:
      type: object
      required: [goal, inputs]
      properties:
        goal: {type: string, minLength: 1}
        inputs: {type: object}
        patch: {type: object}
  validate:
    needs: [retarget]
    call: piton.library.steps:retarget
    with: {name: "${{ nodes.pick.output.graph }}", answer: "${{ nodes.retarget.output }}"}
    back: {to: retarget, max: 2, if: "'problems' in nodes.validate.output"}
