version: 2
goal: A skill is followed, and its result is recorded
inputs:
  subject: {description: what the skill is applied to}
  skill: {description: the path of the skill's SKILL.md}
  dir: {default: "", description: the folder for the session's files (default .piton/panels/RUN)}
  prior: {default: "", description: a file with the final answer of an earlier session}
nodes:
  folder: printf %s "${INPUT_DIR:-.piton/panels/$PITON_RUN}"
  do:
    needs: [folder]
    handoff: ${{ nodes.folder.output }}/final.md
    turn: |
      Follow the skill in ${{ inputs.skill }} for this: ${{ inputs.subject }}

      ${{ 'This carries on from an earlier session. First read its final answer, in ' ~ inputs.prior if inputs.prior else 'No earlier session leads into this one.' }}

      Its session has started, so do not start another. Write the result as the user should read it.
outputs:
  final: ${{ nodes.do.output }}
  file: ${{ nodes.folder.output }}/final.md
