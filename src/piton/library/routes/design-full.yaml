version: 2
goal: A technical design is chosen from rival proposals, with its riskiest assumption tested
justification: For decisions that are costly to reverse. Proposals are written apart, so that the first idea does not anchor the rest.
inputs:
  task: {description: what to design}
  file: {default: design.md, description: where to write the design}
nodes:
  survey:
    graph: part-survey
    with:
      task: ${{ inputs.task }}
      angles:
        structure: The components that this touches, which way they depend on each other, and the invariants that they keep.
        contracts: Public interfaces, stored data and wire formats that this touches, and who relies on each.
        operation: How this part is configured, deployed, observed and tested, what load it bears, and how it has failed before.
  propose:
    needs: [survey]
    for_each: [the least change, the simplest result, the safest failure]
    use: explore
    agent: |
      Propose a design for this: ${{ inputs.task }}

      Others are writing rival proposals. Yours must meet every requirement, and beyond that aim at
      ${{ item }}. Give its components, interfaces and data, one request traced through it, the way
      there from today's code, its worst drawback, and the assumption that would sink it.

      A survey of the project: ${{ nodes.survey.output.file | trusted }}
  trial:
    needs: [propose]
    tier: high
    tools: [shell]
    agent: |
      Choose among the proposals below for this: ${{ inputs.task }}

      Compare them on the requirements, then take the assumption that would sink the best one and
      test it: read the dependency's source, or run a throwaway experiment in a temporary folder
      outside the project. Report the commands and what they printed. If it fails, move to the next
      proposal. Answer with your choice, what it should borrow from the others, and what is still untested.
  design:
    needs: [survey, propose, trial]
    graph: part-document
    with:
      task: ${{ inputs.task }}
      file: ${{ inputs.file }}
      notes:
        - "A survey of the project: ${{ nodes.survey.output.file }}"
        - "The rival proposals: ${{ nodes.propose.file }}"
        - "The choice among them, and its trial: ${{ nodes.trial.file }}"
      outline: >-
        A technical design: requirements and non-goals; the chosen design with its interfaces, data and
        invariants; behaviour under failure, concurrency and load; trust boundaries; migration, rollout and
        rollback; the experiment and its result; the alternatives and why they lost; the order of building,
        with the tests for each step; open questions.
      reviews:
        correctness: Walk it through a crash halfway, a retry, two at once and hostile input. Does each invariant hold?
        migration: Do old and new versions work side by side at every step, and can each step be rolled back without losing data?
        simplicity: Does each part serve a stated requirement, and does it reuse what the project already has?
outputs:
  file: ${{ inputs.file }}
  report: ${{ nodes.design.output.summary }}
