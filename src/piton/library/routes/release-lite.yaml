version: 2
goal: A tested commit is released once, with a person's approval, and the release is confirmed
justification: For a routine release. Use release-full when it may break users or is hard to take back.
inputs:
  version: {description: "the version to release, as the project already spells it"}
  test: {description: "a shell command that must exit 0, such as `pytest -q`"}
  publish: {description: "the shell command that releases; it gets $RELEASE_VERSION, $RELEASE_COMMIT, and a file of notes in $RELEASE_NOTES"}
  confirm: {description: a shell command that exits 0 only once the release can be had}
nodes:
  preflight:
    graph: part-preflight
    with: {version: "${{ inputs.version }}", test: "${{ inputs.test }}"}
  publish:
    needs: [preflight]
    graph: human-gate
    env:
      RELEASE_VERSION: ${{ inputs.version }}
      RELEASE_COMMIT: ${{ nodes.preflight.output.commit }}
      RELEASE_NOTES: ${{ nodes.preflight.output.notes }}
    with:
      task: Release ${{ inputs.version }} from commit ${{ nodes.preflight.output.commit }}, with the notes in $RELEASE_NOTES
      # An approval may come days later, when the checkout is no longer what was tested.
      action: |-
        if [ "$(git rev-parse HEAD)" != "$RELEASE_COMMIT" ] || ! git diff --quiet HEAD; then
          echo "The checkout has changed since it was tested. Nothing was released." >&2; exit 1
        fi
        ${{ inputs.publish }}
      confirm: ${{ inputs.confirm }}
      notes: ["The release notes: ${{ nodes.preflight.output.notes }}"]
outputs:
  commit: ${{ nodes.preflight.output.commit }}
  notes: ${{ nodes.preflight.output.notes }}
  confirmation: ${{ nodes.publish.output.confirmation }}
