version: 2
goal: A question about the project is answered from parallel investigations that were checked against each other
justification: For a question too wide for one reader. Each part gets a context of its own, and nothing is written.
inputs:
  task: {description: the question to answer}
  width: {type: integer, default: 4, choices: [2, 3, 4, 5, 6, 7, 8], description: the most investigations to start}
nodes:
  scope:
    use: explore
    agent: |
      Split this question into at most ${{ inputs.width }} investigations: ${{ inputs.task }}

      Look at the project's layout first. The parts must not overlap, must cover the question
      between them, and must not need each other's answers. Two good parts beat four thin ones.
      For each, give the question that it answers and the paths or sources that belong to it alone.
    attempts: 2
    schema:
      type: object
      required: [parts]
      additionalProperties: false
      properties:
        parts:
          type: array
          minItems: 1
          items:
            type: object
            required: [question, where]
            additionalProperties: false
            properties: {question: {type: string}, where: {type: string}}
  explore:
    needs: [scope]
    for_each: nodes.scope.output.parts[:inputs.width]
    use: explore
    agent: |
      You hold one part of this question: ${{ inputs.task }}

      Your part: ${{ item.question }}
      Where to look: ${{ item.where }}

      Others cover the rest. Answer under these headings, which they use too:
      Observed: one fact a line, each with `path:line`.
      Inferred: what follows from those facts, and how sure you are.
      Not examined: what you left out, or searched for and did not find.
  reconcile:
    needs: [scope, explore]
    use: explore
    agent: |
      Merge the investigations below of this question: ${{ inputs.task }}

      Where two disagree, open the cited lines and settle it; do not split the difference. Drop
      repeats and any claim that has no citation. Then list the gaps: what fell between the parts,
      and any part of the scope for which no investigation came back.
  report:
    needs: [reconcile]
    tier: low
    agent: |
      Answer the user's question from the reconciled findings below: ${{ inputs.task }}

      Lead with the answer. Follow it with the few facts that carry it, each with its `path:line`,
      and close with what remains unknown. Add no claim of your own.
outputs:
  report: ${{ nodes.report.output }}
