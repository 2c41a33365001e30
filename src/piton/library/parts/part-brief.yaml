version: 2
goal: What is wanted is written down well enough that work can start on it and be judged by it
inputs:
  task: {description: what the user wants}
  rounds: {type: integer, default: 3, choices: [1, 2, 3, 4, 5], description: the most rounds of questions}
defaults: {attempts: 2}
nodes:
  draft-1:
    agent: |
      Draft the brief for this task. Do none of the work.

      ${{ inputs.task }}

      Look through the project first, and never ask what it can tell you.

      goal: one sentence on what will be true afterwards.
      scope: what is in, and the nearby things that are out.
      acceptance_criteria: behaviour that can be observed, one a line.
      evidence_required: the commands or files that will prove those criteria.
      review_plan: who or what checks the work, and for what.
      constraints, risks: only those particular to this task.
      assumptions: the sensible defaults that you chose instead of asking.
      blocking_questions: at most three, each one a choice that only the user can make and where a wrong
        guess would waste the work. Give each the answer that you recommend. None is the best number.
      open_questions: what can be settled during the work.
    schema: &terms
      type: object
      additionalProperties: false
      required: [goal, scope, constraints, assumptions, acceptance_criteria, evidence_required, risks,
        review_plan, open_questions, blocking_questions]
      properties:
        goal: &text {type: string, pattern: '\S'}
        scope:
          type: object
          additionalProperties: false
          required: [in, out]
          properties:
            in: &some {type: array, minItems: 1, items: *text}
            out: &any {type: array, items: *text}
        constraints: *any
        assumptions: *any
        acceptance_criteria: *some
        evidence_required: *some
        risks: *any
        review_plan: *some
        open_questions: *any
        blocking_questions: *any
  answers-1:
    needs: [draft-1]
    if: nodes['draft-1'].output.blocking_questions != []
    turn: &ask |
      Put the blocking questions of the draft below to the user, and write down their answers in their
      own words. Do not answer for them.
  draft-2:
    needs: [draft-1, answers-1]
    agent: &revise |
      Revise the draft brief below with the user's answers, and give it again whole. The task:

      ${{ inputs.task }}

      Move each answer into the scope, constraints or criteria that it settles. A question that was not
      answered still blocks, unless the user left the choice to you: then record your choice as an
      assumption. Add a blocking question only if an answer raised it, and keep to three.
    schema: *terms
  answers-2:
    needs: [draft-2]
    if: inputs.rounds >= 2 and nodes['draft-2'].output.blocking_questions != []
    turn: *ask
  draft-3:
    needs: [draft-2, answers-2]
    agent: *revise
    schema: *terms
  answers-3:
    needs: [draft-3]
    if: inputs.rounds >= 3 and nodes['draft-3'].output.blocking_questions != []
    turn: *ask
  draft-4:
    needs: [draft-3, answers-3]
    agent: *revise
    schema: *terms
  answers-4:
    needs: [draft-4]
    if: inputs.rounds >= 4 and nodes['draft-4'].output.blocking_questions != []
    turn: *ask
  draft-5:
    needs: [draft-4, answers-4]
    agent: *revise
    schema: *terms
  answers-5:
    needs: [draft-5]
    if: inputs.rounds >= 5 and nodes['draft-5'].output.blocking_questions != []
    turn: *ask
  draft-6:
    needs: [draft-5, answers-5]
    agent: *revise
    schema: *terms
