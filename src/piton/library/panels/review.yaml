version: 2
goal: Work is compared with what it was meant to be, and each gap is labelled on evidence
inputs:
  subject: {description: the work to review}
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
      Lay the ground for a review of: ${{ inputs.subject }}

      ${{ 'This carries on from an earlier session. First read its final answer, in ' ~ inputs.prior if inputs.prior else 'No earlier session leads into this one.' }}

      Judge nothing yet. Write down exactly what is under review (files, commit or version), where its
      purpose is recorded (request, ticket, specification, later decisions), and which checks can be run.

      Piton lists related decisions and failures from earlier runs below, if it found any. Keep those
      that bear on this, and say how. Keep what you saw apart from what you assume.

      End with a line such as `Tensions: speed, reliability, cost`: three to six English words for what
      pulls against what here. The lenses are chosen by them.
  room:
    needs: [ground]
    call: piton.library.steps:seat
    with: {subject: "${{ inputs.subject }}", ground: "${{ nodes.ground.output }}"}
  activate-1:
    needs: [ground, room]
    handoff: ${{ nodes.folder.output }}/activation-1.md
    turn: |
      Choose three to five lenses to work out what this was meant to achieve: ${{ inputs.subject }}

      Start from the room below; `piton panel room --tensions WORD,WORD` offers others. After the first
      round, replace any lens that has said all it has to say. For each lens write: what it objects to in
      this particular case, the evidence that would satisfy it, and what it is likely to miss.
      If two lenses would say the same thing, drop one. They are ways of looking, not people: invent no
      credentials, quotations or facts for them.
  round-1:
    needs: [activate-1]
    handoff: ${{ nodes.folder.output }}/intent.md
    turn: |
      Fix the intent before you look at the result, so that the work cannot set its own standard.

      From the request and the decisions since, list numbered expectations that can each be checked. Give
      each its source, and mark those that you inferred. Add what had to stay unchanged, and what was
      declared out of scope.
  activate-2:
    needs: [room, round-1]
    handoff: ${{ nodes.folder.output }}/activation-2.md
    turn: |
      Choose three to five lenses to test the work against the expectations below.

      Take them from the room, or from `piton panel room --tensions WORD,WORD`. For each, write the
      expectations that it will test, the evidence that it needs, and what it is likely to miss.
      Every expectation needs a lens.
  round-2:
    needs: [round-1, activate-2]
    handoff: ${{ nodes.folder.output }}/verdict.md
    turn: |
      Examine the work, run the checks that you can, and give each expectation one label with its evidence.

      aligned: you saw that it is met.
      intentional_change: it differs, and you can point to where that was decided.
      miss: it differs, and nobody decided so.
      unproven: you could not tell. Say what would.

      The maker's word is no evidence, even if you were the maker. List too what the work does that
      nobody asked for. Mend nothing.
  finalize:
    needs: [round-2]
    handoff: ${{ nodes.folder.output }}/final.md
    turn: |
      Write the review for the user, who has not read the records: ${{ inputs.subject }}

      They are beside the file that you are to write.
      Write it afresh. Say first whether the work does what it
      was meant to. Then give the misses, gravest first, each with its place and its fix; what is
      unproven and how to prove it; and the intentional changes. Say what you ran and what you only read.
outputs:
  final: ${{ nodes.finalize.output }}
  file: ${{ nodes.folder.output }}/final.md
