version: 2
goal: A document is written from evidence, and revised until each of its reviewers accepts it
inputs:
  task: {description: what the document is about}
  outline: {description: what kind of document it is and what it must hold}
  file: {description: where to write it}
  notes: {type: list, description: "what earlier steps found, each as `LABEL: PATH`"}
  reviews: {type: object, description: a short name for each review -> what it looks for}
nodes:
  write:
    writes: ["${{ inputs.file }}"]
    produces: ["${{ inputs.file }}"]
    agent: |
      Write ${{ inputs.file }} about this: ${{ inputs.task }}

      ${{ inputs.outline }}

      Put the decision first. Cite `path:line` for what you say about today's code, and mark each
      assumption as one. Invent no figures, users or dates. The reader will not have the notes
      below, so do not point to them. If the file exists, keep what in it is still true.
      Answer with a summary of five lines.

      ${{ inputs.notes | join('\n\n') }}
  review:
    needs: [write]
    for_each: inputs.reviews.keys()
    gate: |
      Read ${{ inputs.file }}, which was written for this: ${{ inputs.task }}

      It was to be: ${{ inputs.outline }}

      Your concern: ${{ inputs.reviews[item] }}

      Open the code behind the claims that carry the most weight. Revise only for a fault that would
      lead its reader to a wrong decision, and say which section must change and how. An open question
      that is named as one is no fault.
    back: {to: write, max: 2}
outputs:
  summary: ${{ nodes.write.output }}
