version: 2
goal: Work that is too large or too risky for a lite graph is stopped before any of it is built
inputs:
  task: {description: the work}
  notes: {type: list, description: "what the work involves, each as `LABEL: PATH`"}
  full: {description: the graph to recommend instead}
nodes:
  fits:
    tier: medium
    gate: |
      Is one writer with one reviewer enough for this work? ${{ inputs.task }}

      Nothing has been built yet. Judge the size and the risk of the work, not whether it is right.
      Accept if the goal is settled, the change stays in one area, and reverting the commit undoes it.
      Most everyday work passes. Reject if it migrates stored data, breaks a public interface, or
      changes how authentication, money or concurrency works: name which, and tell the user to run
      `${{ inputs.full }}` instead. If only the user can settle what is wanted, answer blocked, with the question.

      ${{ inputs.notes | join('\n\n') }}
