version: 2
goal: The terms of a skill's work are fixed first, then it is done and recorded
inputs:
  subject: {description: what the skill is applied to}
  skill: {description: the path of the skill's SKILL.md}
  dir: {default: "", description: the folder for the session's files (default .piton/panels/RUN)}
  prior: {default: "", description: a file with the final answer of an earlier session}
nodes:
  folder: printf %s "${INPUT_DIR:-.piton/panels/$PITON_RUN}"
  setup:
    needs: [folder]
    handoff: ${{ nodes.folder.output }}/levelset.md
    turn: |
      Read the skill in ${{ inputs.skill }}, and do only its setup for this: ${{ inputs.subject }}

      ${{ 'This carries on from an earlier session. First read its final answer, in ' ~ inputs.prior if inputs.prior else 'No earlier session leads into this one.' }}

      Its session has started, so do not start another. Write down the goal, what you have to work from,
      what is out of scope, and how you will know that the work is done.
  execute:
    needs: [setup]
    handoff: ${{ nodes.folder.output }}/final.md
    turn: |
      Now do the work of the skill in ${{ inputs.skill }}, on the terms below.

      Write the result as the user should read it, and say where it falls short of those terms.
outputs:
  final: ${{ nodes.execute.output }}
  file: ${{ nodes.folder.output }}/final.md
