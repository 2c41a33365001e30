version: 2
goal: A claim is argued from opposed lenses until it changes or holds, and one answer is written
inputs:
  subject: {description: the claim or choice to debate}
  rounds: {type: integer, default: 3, choices: [1, 2, 3, 4, 5, 6, 7, 8], description: the most rounds to hold}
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
      Lay the ground for a debate on: ${{ inputs.subject }}

      ${{ 'This carries on from an earlier session. First read its final answer, in ' ~ inputs.prior if inputs.prior else 'No earlier session leads into this one.' }}

      Take no side yet. Write down the request in the user's own words, the claim in a form that could be
      false, what is fixed, and the facts that you can check now, each with its source. Open those sources.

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
    turn: &activate |
      Choose three to five lenses for this round of the debate on: ${{ inputs.subject }}

      Start from the room below; `piton panel room --tensions WORD,WORD` offers others. After the first
      round, replace any lens that has said all it has to say. For each lens write: what it objects to in
      this particular case, the evidence that would satisfy it, and what it is likely to miss.
      If two lenses would say the same thing, drop one. They are ways of looking, not people: invent no
      credentials, quotations or facts for them.
  round-1:
    needs: [activate-1]
    handoff: ${{ nodes.folder.output }}/record-1.md
    turn: &round |
      Hold this round of the debate, with the lenses that you just chose.

      State the claim as it now stands. Let each lens make its strongest objection, and let another
      answer that very objection. Where they differ on a fact, go and look, and record what you found.
      Go on until a claim is withdrawn, narrowed or upheld on evidence: a row of speeches is no debate.

      Close with three lists: what changed and why, what held, and what is still in dispute.
  reflect-1:
    needs: [round-1]
    schema: &decision
      type: object
      required: [action, reason]
      properties:
        action: {enum: [continue, finish, refuse]}
        reason: {type: string, pattern: '\S'}
    handoff: ${{ nodes.folder.output }}/decision-1.json
    turn: &reflect |
      Decide whether the debate goes on. It may have at most ${{ inputs.rounds }} round(s); after the last, "continue"
      leads to the final answer too.

      continue: a dispute is left that could change the answer, and you can name the new evidence or lens that would move it.
      finish: the answer is stable, or another round would only repeat this one.
      refuse: the question rests on a false premise, or cannot be answered honestly with what can be known here.

      The reason names that dispute, that answer or that premise.

  # Each round has nodes of its own, so that `rewind` can reopen any one of them.
  activate-2:
    needs: [room, reflect-1]
    if: inputs.rounds >= 2 and nodes['reflect-1'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-2.md
    turn: *activate
  round-2:
    needs: [activate-2]
    handoff: ${{ nodes.folder.output }}/record-2.md
    turn: *round
  reflect-2:
    needs: [round-2]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-2.json
    turn: *reflect
  activate-3:
    needs: [room, reflect-2]
    if: inputs.rounds >= 3 and nodes['reflect-2'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-3.md
    turn: *activate
  round-3:
    needs: [activate-3]
    handoff: ${{ nodes.folder.output }}/record-3.md
    turn: *round
  reflect-3:
    needs: [round-3]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-3.json
    turn: *reflect
  activate-4:
    needs: [room, reflect-3]
    if: inputs.rounds >= 4 and nodes['reflect-3'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-4.md
    turn: *activate
  round-4:
    needs: [activate-4]
    handoff: ${{ nodes.folder.output }}/record-4.md
    turn: *round
  reflect-4:
    needs: [round-4]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-4.json
    turn: *reflect
  activate-5:
    needs: [room, reflect-4]
    if: inputs.rounds >= 5 and nodes['reflect-4'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-5.md
    turn: *activate
  round-5:
    needs: [activate-5]
    handoff: ${{ nodes.folder.output }}/record-5.md
    turn: *round
  reflect-5:
    needs: [round-5]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-5.json
    turn: *reflect
  activate-6:
    needs: [room, reflect-5]
    if: inputs.rounds >= 6 and nodes['reflect-5'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-6.md
    turn: *activate
  round-6:
    needs: [activate-6]
    handoff: ${{ nodes.folder.output }}/record-6.md
    turn: *round
  reflect-6:
    needs: [round-6]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-6.json
    turn: *reflect
  activate-7:
    needs: [room, reflect-6]
    if: inputs.rounds >= 7 and nodes['reflect-6'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-7.md
    turn: *activate
  round-7:
    needs: [activate-7]
    handoff: ${{ nodes.folder.output }}/record-7.md
    turn: *round
  reflect-7:
    needs: [round-7]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-7.json
    turn: *reflect
  activate-8:
    needs: [room, reflect-7]
    if: inputs.rounds >= 8 and nodes['reflect-7'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-8.md
    turn: *activate
  round-8:
    needs: [activate-8]
    handoff: ${{ nodes.folder.output }}/record-8.md
    turn: *round
  reflect-8:
    needs: [round-8]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-8.json
    turn: *reflect

  finalize:
    needs: [reflect-1, reflect-2, reflect-3, reflect-4, reflect-5, reflect-6, reflect-7, reflect-8]
    join: any
    handoff: ${{ nodes.folder.output }}/final.md
    turn: |
      Write the answer for the user, who has not read the debate: ${{ inputs.subject }}

      The records are beside the file that you are to write.
      Write it afresh; do not paste them together.
      Give the answer first, then the reasons that survived, the strongest objection that still stands,
      what would change the answer, and the next step. If you refused, say why and what would make the
      question answerable. If the rounds ran out with a dispute open, say so. Claim no consensus that
      was not reached.
outputs:
  final: ${{ nodes.finalize.output }}
  file: ${{ nodes.folder.output }}/final.md
  # The last decision. "continue" here means that the ceiling ended the session.
  decision: >-
    ${{ [nodes['reflect-1'].output, nodes['reflect-2'].output, nodes['reflect-3'].output,
    nodes['reflect-4'].output, nodes['reflect-5'].output, nodes['reflect-6'].output,
    nodes['reflect-7'].output, nodes['reflect-8'].output] | select | last }}
