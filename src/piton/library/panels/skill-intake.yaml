version: 2
goal: A wish for a skill is questioned, and becomes a proven skill only if one is needed
inputs:
  subject: {description: the work that the user wants a skill for}
  dir: {default: "", description: the folder for the session's files (default .piton/panels/RUN)}
  prior: {default: "", description: a file with the final answer of an earlier session}
nodes:
  folder: printf %s "${INPUT_DIR:-.piton/panels/$PITON_RUN}"
  recall:
    call: piton.library.steps:recall
    with: {subject: "${{ inputs.subject }}"}
  ground:
    needs: [folder, recall]
    handoff: ${{ nodes.folder.output }}/ground.md
    turn: |
      Lay the ground for turning this into a skill: ${{ inputs.subject }}

      ${{ 'This carries on from an earlier session. First read its final answer, in ' ~ inputs.prior if inputs.prior else 'No earlier session leads into this one.' }}

      Write down the wish in the user's own words, what the conversation and the project already show about
      how the work is done, and which installed skills come close.

      Piton lists related decisions and failures from earlier runs below, if it found any. Keep those
      that bear on this, and say how. Keep what you saw apart from what you assume.
  intake:
    needs: [ground]
    handoff: ${{ nodes.folder.output }}/intake.md
    turn: |
      Find out what the skill must do. Ask the user only what you cannot see for yourself, one question at a
      time and at most five, each with the answer that you would suggest.

      Record: what they say when they want it; what goes in and what comes out; the last real case, step by
      step; where it tends to go wrong; what it must never do unasked; how often it comes up.
      Mark each answer as the user's or as your assumption.
  decide:
    needs: [intake]
    schema:
      type: object
      required: [action, reason]
      properties:
        action: {enum: [continue, finish, refuse]}
        reason: {type: string, pattern: '\S'}
    handoff: ${{ nodes.folder.output }}/decision.json
    turn: |
      Decide whether to build a skill.

      continue: the work recurs, and written guidance would change how an agent does it.
      finish: an existing skill, a script or a line in the project's instructions serves better.
      refuse: it should not be automated, or it would have to hold secrets.

      The reason names the evidence from the intake.
  shape:
    needs: [intake, decide]
    if: nodes.decide.output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/shape.md
    turn: |
      Choose the least structure that prevents the failures named in the intake.

      prose: advice; nothing runs.
      single: one result, which Piton records.
      setup-execute: the terms are written down and accepted before the work starts.
      A graph of your own: more phases than two, saved with `piton library save`, and a prose skill that runs it.

      Record the shape, why the next simpler one would not do, the skill's name, and what each phase leaves behind.
  build:
    needs: [shape]
    handoff: ${{ nodes.folder.output }}/draft.md
    turn: |
      Build it, starting from `piton skills new NAME --shape SHAPE`.

      Its description says what it does and when to use it, in the user's words from the intake. Its body
      gives the steps, the commands, how to tell that it is done, and what never to do unasked. Leave out
      what any capable agent knows. Record here its path and its whole text.
  prove:
    needs: [build]
    handoff: ${{ nodes.folder.output }}/record.md
    turn: |
      Prove the skill, and record each command with what it printed.

      1. Run `piton skills check` on its folder, and mend what it finds.
      2. Follow it to the letter on one real request, as an agent that knows nothing else would. Note each
         place where you had to guess, and mend it.
      3. Write two requests that should call on it and two near misses that should not. Does the
         description alone tell them apart?
      4. Read every file for secrets, people's names, private hosts and paths of this machine.

      Say which of these you could not do.
  finalize:
    needs: [decide, prove]
    join: any
    handoff: ${{ nodes.folder.output }}/final.md
    turn: |
      Tell the user what came of this: ${{ inputs.subject }}

      If a skill was built, say where it is, a request that calls on it, what the trial showed and what is
      untried. If none was, say why, and what to do instead.
outputs:
  final: ${{ nodes.finalize.output }}
  file: ${{ nodes.folder.output }}/final.md
  decision: ${{ nodes.decide.output }}
