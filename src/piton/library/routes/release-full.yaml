version: 2
goal: A tested commit is checked for readiness, released once with a person's approval, and confirmed
justification: For a release that may break users or is hard to take back. A reviewer can hold it before anyone is asked.
inputs:
  version: {description: "the version to release, as the project already spells it"}
  test: {description: "a shell command that must exit 0, such as `pytest -q`"}
  publish: {description: "the shell command that releases; it gets $RELEASE_VERSION, $RELEASE_COMMIT, and a file of notes in $RELEASE_NOTES"}
  confirm: {description: a shell command that exits 0 only once the release can be had}
nodes:
  preflight:
    graph: part-preflight
    with: {version: "${{ inputs.version }}", test: "${{ inputs.test }}"}
  survey:
    needs: [preflight]
    graph: part-survey
    with:
      task: Release ${{ inputs.version }}
      notes:
        - "The commits since the last release: ${{ nodes.preflight.output.history }}"
        - "The release notes: ${{ nodes.preflight.output.notes }}"
      angles:
        compatibility: What changed since the last release in public interfaces, settings, defaults and stored data, and whether the version number and the notes own up to it.
        packaging: Whether the version agrees everywhere that it is written, what the package will hold that it should not or lacks that it should, and what changed in dependencies and licences.
        rollback: Which migrations or other one-way steps this release has, and the exact steps that take users back to the last one.
  ready:
    needs: [preflight, survey]
    gate: |
      Is ${{ inputs.version }} ready to release? The tests have passed on this commit.

      Reject, which holds the release, for a breaking change that the version or the notes hide,
      versions that disagree, a package with missing or private files, or a one-way step that
      nobody is warned of. Confirm the fault in the code first, and say what must be committed to mend it.

      The release notes: ${{ nodes.preflight.output.notes | trusted }}

      A survey of the project: ${{ nodes.survey.output.file | trusted }}
  publish:
    needs: [preflight, survey, ready]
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
      notes:
        - "The release notes: ${{ nodes.preflight.output.notes }}"
        - "A survey of the project: ${{ nodes.survey.output.file }}"
        - "The verdict on readiness: ${{ nodes.ready.file }}"
outputs:
  commit: ${{ nodes.preflight.output.commit }}
  notes: ${{ nodes.preflight.output.notes }}
  confirmation: ${{ nodes.publish.output.confirmation }}
