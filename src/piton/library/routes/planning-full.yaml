version: 2
goal: A plan chooses among real options, has faced its own failure, and comes in milestones that each ship something
justification: For work of weeks, or where it is not yet clear what should be built.
inputs:
  task: {description: the idea or problem}
  file: {default: plan.md, description: where to write the plan}
nodes:
  survey:
    graph: part-survey
    with:
      task: ${{ inputs.task }}
      angles:
        need: Who has this problem and what they do about it today. Look for signs in docs, examples, issue templates, workarounds and the history.
        product: What the product already does nearby, the words that it uses, and the promises to users that must be kept.
        cost: What in the code, the data and the dependencies makes this cheap or dear, and what has been tried before.
  options:
    needs: [survey]
    tier: high
    agent: |
      Lay out the real choices for this: ${{ inputs.task }}

      Give three options that differ in kind, one of them the least that could help, and say what
      happens if nothing is done. For each: who gains, the relative cost, what it rules out later, and
      the assumption on which it depends. Recommend one, and say what would change your mind.

      A survey of the project: ${{ nodes.survey.output.file | trusted }}
  premortem:
    needs: [survey, options]
    use: explore
    agent: |
      Suppose that the option recommended below was built for this, and that it failed: ${{ inputs.task }}

      Give the three likeliest reasons, specific to this project. For each, name the earliest sign and
      the cheapest experiment that would show it before the work is done. Check in the code whatever
      can be checked now.

      A survey of the project: ${{ nodes.survey.output.file | trusted }}
  plan:
    needs: [survey, options, premortem]
    graph: part-document
    with:
      task: ${{ inputs.task }}
      file: ${{ inputs.file }}
      notes:
        - "A survey of the project: ${{ nodes.survey.output.file }}"
        - "The options: ${{ nodes.options.file }}"
        - "How the recommended option could fail: ${{ nodes.premortem.file }}"
      outline: >-
        A product plan: the problem, who has it and the evidence; the chosen option and why the others
        lost; goals and non-goals; milestones that each ship something, the riskiest assumption tested
        first, each with observable acceptance criteria; how success is measured; risks with their early
        signs; what would stop the work; decisions that the owner must make.
      reviews:
        value: Does the evidence show the problem, and does the first milestone help the people who have it?
        delivery: Can the milestones be built in this order in this code? Is a dependency, a migration or a criterion missing?
outputs:
  file: ${{ inputs.file }}
  report: ${{ nodes.plan.output.summary }}
