version: 2
goal: The project is read from several angles at once, and the findings are merged
inputs:
  task: {description: the work that the survey prepares}
  angles: {type: object, description: a short name for each angle -> what to find out}
  notes: {type: list, default: [], description: "what earlier steps found, each as `LABEL: PATH`"}
nodes:
  explore:
    for_each: inputs.angles.keys()
    use: explore
    tools: [shell]
    agent: |
      Survey this project in preparation for this work: ${{ inputs.task }}

      Your angle: ${{ inputs.angles[item] }}

      Use the shell only to look, as with `git log` or `grep`. Stop when more reading would not change
      what the next person does. Answer in under 600 words:
      Observed: one fact a line, each with `path:line` or the command that showed it.
      Inferred: what follows, and how sure you are.
      Unknown: what you could not find out, and who or what could tell.

      ${{ inputs.notes | join('\n\n') }}
  reconcile:
    needs: [explore]
    if: inputs.angles | length > 1
    use: explore
    agent: |
      Merge the surveys below into one briefing for this work: ${{ inputs.task }}

      Keep each fact that bears on a decision, with its citation, and drop the rest. Where surveys
      disagree, open the cited lines and settle it. End with the constraints that any solution must
      respect and the questions that are still open. Stay under 1,000 words.
outputs:
  file: ${{ nodes.reconcile.file if nodes.reconcile.status == 'passed' else nodes.explore.file }}
