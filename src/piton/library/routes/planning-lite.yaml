version: 2
goal: A short plan says what to build, what to leave out, and how success will be seen
justification: For one feature whose purpose is clear. Use planning-full when the problem itself is in doubt.
inputs:
  task: {description: the idea or problem}
  file: {default: plan.md, description: where to write the plan}
nodes:
  survey:
    graph: part-survey
    with:
      task: ${{ inputs.task }}
      angles:
        today: What a user can do about this today, where that falls short, and what in the code could be built on or stands in the way.
  plan:
    needs: [survey]
    graph: part-document
    with:
      task: ${{ inputs.task }}
      file: ${{ inputs.file }}
      notes: ["A survey of the project: ${{ nodes.survey.output.file }}"]
      outline: >-
        A product plan of one page: the problem and who has it; the smallest version worth shipping;
        what is left out; acceptance criteria that can be observed; the steps in order; open questions.
      reviews:
        usable: Could an engineer start tomorrow and know when to stop? Does each step serve the stated problem?
outputs:
  file: ${{ inputs.file }}
  report: ${{ nodes.plan.output.summary }}
