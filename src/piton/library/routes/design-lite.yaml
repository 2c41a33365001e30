version: 2
goal: A short technical design fits the code as it is, and can be built from
justification: For a change inside one component. Use design-full for stored data, public interfaces or several components.
inputs:
  task: {description: what to design}
  file: {default: design.md, description: where to write the design}
nodes:
  survey:
    graph: part-survey
    with:
      task: ${{ inputs.task }}
      angles:
        code: The modules, types and call paths that this touches, the invariants that they keep, and the nearest existing design to follow.
  design:
    needs: [survey]
    graph: part-document
    with:
      task: ${{ inputs.task }}
      file: ${{ inputs.file }}
      notes: ["A survey of the project: ${{ nodes.survey.output.file }}"]
      outline: >-
        A technical design of one or two pages: the approach; signatures and data shapes as they will be
        written; what happens on each kind of failure; the files that change; the tests that prove it;
        one alternative and why it lost.
      reviews:
        sound: Does it fit the code as it really is, handle its failures, and leave no hard decision to the builder? Is there a simpler way?
outputs:
  file: ${{ inputs.file }}
  report: ${{ nodes.design.output.summary }}
