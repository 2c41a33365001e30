version: 2
goal: A new Agent Skill is drafted, tried on a real request and checked
inputs:
  subject: {description: what the skill should do}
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
      Lay the ground for a new skill: ${{ inputs.subject }}

      ${{ 'This carries on from an earlier session. First read its final answer, in ' ~ inputs.prior if inputs.prior else 'No earlier session leads into this one.' }}

      Write down one real request that it must serve, what an agent gets wrong there without it, and which
      installed skills come close. If one of them should be extended instead, say so.

      Piton lists related decisions and failures from earlier runs below, if it found any. Keep those
      that bear on this, and say how. Keep what you saw apart from what you assume.
  draft:
    needs: [ground]
    handoff: ${{ nodes.folder.output }}/draft.md
    turn: |
      Make the skill. `piton skills new NAME --shape SHAPE` starts its folder: `prose` for advice alone,
      `single` for one recorded result, `setup-execute` where the terms must be fixed before the work.

      Its description says what it does and when to use it, in the words that a user would say. Its body
      holds only what a capable agent would not know: the steps, the commands, how to tell that it is done,
      and when to stop and ask. Record here its path, its shape and why, and its whole text.
  record:
    needs: [draft]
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
    needs: [record]
    handoff: ${{ nodes.folder.output }}/final.md
    turn: |
      Tell the user what was made for: ${{ inputs.subject }}

      Say where the skill is, a request that calls on it, what the trial showed and what is untried.
      If it did not pass its checks, say that first.
outputs:
  final: ${{ nodes.finalize.output }}
  file: ${{ nodes.folder.output }}/final.md
