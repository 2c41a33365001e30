version: 2
goal: A problem is restated in several ways, the restatements are graded, and one is recommended
inputs:
  subject: {description: the problem as it is now put}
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
      Lay the ground for reframing: ${{ inputs.subject }}

      ${{ 'This carries on from an earlier session. First read its final answer, in ' ~ inputs.prior if inputs.prior else 'No earlier session leads into this one.' }}

      Write down the problem in the user's own words, the outcome that they want from solving it, what has
      been tried, and each assumption that the wording makes. Mark which constraints are really fixed.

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
      Choose three to five lenses that would each put this problem differently: ${{ inputs.subject }}

      Start from the room below; `piton panel room --tensions WORD,WORD` offers others. After the first
      round, replace any lens that has said all it has to say. For each lens write: what it objects to in
      this particular case, the evidence that would satisfy it, and what it is likely to miss.
      If two lenses would say the same thing, drop one. They are ways of looking, not people: invent no
      credentials, quotations or facts for them.
  field-1:
    needs: [activate-1]
    handoff: ${{ nodes.folder.output }}/frames-1.md
    turn: &field |
      With the lenses that you just chose, write five to eight other ways to put the problem. Rank nothing yet.

      A frame changes what the problem is: whose it is, where its edge lies, over what time, which
      assumption is dropped, or whether it needs solving at all. Another solution to the old problem is
      no frame. For each give one sentence, the assumption that it drops, and the first action that it
      suggests. Keep the original frame in the list, and repeat none from an earlier round.
  lineup-1:
    needs: [field-1]
    handoff: ${{ nodes.folder.output }}/lineup-1.md
    turn: &lineup |
      Grade each frame of this round against the outcome that the user wants, beside the best of earlier rounds.

      Must Do: the outcome is out of reach without it.
      Should Do: it is clearly worth its cost.
      Can Do: it helps, and can wait.
      Not Worth It: it costs more than it gives, or solves someone else's problem.

      Give each grade its evidence, and what the frame hides. A grade may be empty, and the original frame may win.
  reflect-1:
    needs: [lineup-1]
    schema: &decision
      type: object
      required: [action, reason]
      properties:
        action: {enum: [continue, finish, refuse]}
        reason: {type: string, pattern: '\S'}
    handoff: ${{ nodes.folder.output }}/decision-1.json
    turn: &reflect |
      Decide whether to look for more frames. There may be at most ${{ inputs.rounds }} round(s); after the last, "continue"
      leads to the final answer too.

      continue: you can name an assumption that every frame so far has shared.
      finish: the best frame is clear enough to act on.
      refuse: there is no real problem here, or too little is known to restate it honestly.

      The reason names that assumption, that frame or what is missing.

  # Each round has nodes of its own, so that `rewind` can reopen any one of them.
  activate-2:
    needs: [room, reflect-1]
    if: inputs.rounds >= 2 and nodes['reflect-1'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-2.md
    turn: *activate
  field-2:
    needs: [activate-2]
    handoff: ${{ nodes.folder.output }}/frames-2.md
    turn: *field
  lineup-2:
    needs: [field-2]
    handoff: ${{ nodes.folder.output }}/lineup-2.md
    turn: *lineup
  reflect-2:
    needs: [lineup-2]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-2.json
    turn: *reflect
  activate-3:
    needs: [room, reflect-2]
    if: inputs.rounds >= 3 and nodes['reflect-2'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-3.md
    turn: *activate
  field-3:
    needs: [activate-3]
    handoff: ${{ nodes.folder.output }}/frames-3.md
    turn: *field
  lineup-3:
    needs: [field-3]
    handoff: ${{ nodes.folder.output }}/lineup-3.md
    turn: *lineup
  reflect-3:
    needs: [lineup-3]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-3.json
    turn: *reflect
  activate-4:
    needs: [room, reflect-3]
    if: inputs.rounds >= 4 and nodes['reflect-3'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-4.md
    turn: *activate
  field-4:
    needs: [activate-4]
    handoff: ${{ nodes.folder.output }}/frames-4.md
    turn: *field
  lineup-4:
    needs: [field-4]
    handoff: ${{ nodes.folder.output }}/lineup-4.md
    turn: *lineup
  reflect-4:
    needs: [lineup-4]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-4.json
    turn: *reflect
  activate-5:
    needs: [room, reflect-4]
    if: inputs.rounds >= 5 and nodes['reflect-4'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-5.md
    turn: *activate
  field-5:
    needs: [activate-5]
    handoff: ${{ nodes.folder.output }}/frames-5.md
    turn: *field
  lineup-5:
    needs: [field-5]
    handoff: ${{ nodes.folder.output }}/lineup-5.md
    turn: *lineup
  reflect-5:
    needs: [lineup-5]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-5.json
    turn: *reflect
  activate-6:
    needs: [room, reflect-5]
    if: inputs.rounds >= 6 and nodes['reflect-5'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-6.md
    turn: *activate
  field-6:
    needs: [activate-6]
    handoff: ${{ nodes.folder.output }}/frames-6.md
    turn: *field
  lineup-6:
    needs: [field-6]
    handoff: ${{ nodes.folder.output }}/lineup-6.md
    turn: *lineup
  reflect-6:
    needs: [lineup-6]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-6.json
    turn: *reflect
  activate-7:
    needs: [room, reflect-6]
    if: inputs.rounds >= 7 and nodes['reflect-6'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-7.md
    turn: *activate
  field-7:
    needs: [activate-7]
    handoff: ${{ nodes.folder.output }}/frames-7.md
    turn: *field
  lineup-7:
    needs: [field-7]
    handoff: ${{ nodes.folder.output }}/lineup-7.md
    turn: *lineup
  reflect-7:
    needs: [lineup-7]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-7.json
    turn: *reflect
  activate-8:
    needs: [room, reflect-7]
    if: inputs.rounds >= 8 and nodes['reflect-7'].output.action == 'continue'
    handoff: ${{ nodes.folder.output }}/activation-8.md
    turn: *activate
  field-8:
    needs: [activate-8]
    handoff: ${{ nodes.folder.output }}/frames-8.md
    turn: *field
  lineup-8:
    needs: [field-8]
    handoff: ${{ nodes.folder.output }}/lineup-8.md
    turn: *lineup
  reflect-8:
    needs: [lineup-8]
    schema: *decision
    handoff: ${{ nodes.folder.output }}/decision-8.json
    turn: *reflect

  finalize:
    needs: [reflect-1, reflect-2, reflect-3, reflect-4, reflect-5, reflect-6, reflect-7, reflect-8]
    join: any
    handoff: ${{ nodes.folder.output }}/final.md
    turn: |
      Write the answer for the user, who has not read the records: ${{ inputs.subject }}

      They are beside the file that you are to write.
      Write it afresh; do not paste them together.
      Give the frame that you recommend, what it shows that the first wording hid, and what it gives up.
      Then list the actions by grade, and the first step. If the first wording was right, if you refused,
      or if the rounds ran out, say so and why.
outputs:
  final: ${{ nodes.finalize.output }}
  file: ${{ nodes.folder.output }}/final.md
  # The last decision. "continue" here means that the ceiling ended the session.
  decision: >-
    ${{ [nodes['reflect-1'].output, nodes['reflect-2'].output, nodes['reflect-3'].output,
    nodes['reflect-4'].output, nodes['reflect-5'].output, nodes['reflect-6'].output,
    nodes['reflect-7'].output, nodes['reflect-8'].output] | select | last }}
