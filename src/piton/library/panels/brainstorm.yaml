version: 2
goal: Many different ideas are found, the promising ones are developed, and none is ranked
inputs:
  subject: {description: what ideas are wanted for}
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
      Lay the ground for a brainstorm on: ${{ inputs.subject }}

      ${{ 'This carries on from an earlier session. First read its final answer, in ' ~ inputs.prior if inputs.prior else 'No earlier session leads into this one.' }}

      Offer no ideas yet. Write down the request in the user's own words, whom the ideas are for, what is
      fixed, what there is to work with, and what has been tried or ruled out.

      Piton lists related decisions and failures from earlier runs below, if it found any. Keep those
      that bear on this, and say how. Keep what you saw apart from what you assume.

      End with a line such as `Tensions: speed, reliability, cost`: three to six English words for what
      pulls against what here. The lenses are chosen by them.
  room:
    needs: [ground]
    call: piton.library.steps:seat
    with: {subject: "${{ inputs.subject }}", ground: "${{ nodes.ground.output }}"}
  activate-1:
    needs: [room]
    handoff: ${{ nodes.folder.output }}/activation-1.md
    turn: |
      Choose three to five lenses that would look for ideas in different places: ${{ inputs.subject }}

      Start from the room below; `piton panel room --tensions WORD,WORD` offers others. After the first
      round, replace any lens that has said all it has to say. For each lens write: what it objects to in
      this particular case, the evidence that would satisfy it, and what it is likely to miss.
      If two lenses would say the same thing, drop one. They are ways of looking, not people: invent no
      credentials, quotations or facts for them.
  round-1:
    needs: [activate-1]
    handoff: ${{ nodes.folder.output }}/field.md
    turn: |
      Go wide. With the lenses that you just chose, write at least twelve ideas, two sentences each.

      Put the obvious ones down first, to be rid of them. Ideas differ when they work by different means,
      not when they have different names. Include one that removes something, one that could be done today,
      and one that breaks a constraint, marked as such. Do not judge, merge or rank.
  activate-2:
    needs: [room, round-1]
    handoff: ${{ nodes.folder.output }}/activation-2.md
    turn: |
      Choose three to five lenses to develop the ideas below, at least two of them new.

      Take them from the room, or from `piton panel room --tensions WORD,WORD`. For each, write which ideas
      it can strengthen, what evidence it would want, and what it is likely to miss. Note any kind of
      idea that the field lacks.
  round-2:
    needs: [round-1, activate-2]
    handoff: ${{ nodes.folder.output }}/record.md
    turn: |
      Develop four to six ideas that differ from each other, combining some where that makes a better one.

      For each: how it works in one concrete case, what must be true for it to work, and the cheapest way to
      try it. Turn each objection into a change to the idea. Do not score them or pick a winner.
  finalize:
    needs: [round-2]
    handoff: ${{ nodes.folder.output }}/final.md
    turn: |
      Write the result for the user, who has not read the records: ${{ inputs.subject }}

      They are beside the file that you are to write.
      Write it afresh. Present each developed idea with when it
      would be the right one and how to try it, then the undeveloped ones in a line each. Leave the choice
      to the user, and name the question whose answer would narrow it most.
outputs:
  final: ${{ nodes.finalize.output }}
  file: ${{ nodes.folder.output }}/final.md
