version: 2
goal: A large change is planned in slices, built side by side, reviewed from three angles and tested
justification: For work that spans modules or touches data, interfaces or security. The plan is judged before any code is written.
inputs:
  task: {description: what to build}
  test: {description: "a shell command that exits 0 when the work is right, such as `pytest -q`"}
  writes: {type: list, default: ["**"], description: globs of the files that may change}
tests:
  - "**/{test,tests,spec,__tests__,__snapshots__,testdata}/**"
  - "**/{test_*.py,tests.py,*_test.*,*_spec.*,*.test.*,*.spec.*,*.bats}"
  - "**/*{Test,Tests}.{java,kt,scala,cs,php,swift}"
verify: prove
jobs: 4
nodes:
  baseline:
    title: The tests as they stand before the change
    run: bash -eo pipefail -c "$INPUT_TEST" 2>&1 && echo "exit status 0" || echo "exit status $?"
  survey:
    needs: [baseline]
    graph: part-survey
    with:
      task: ${{ inputs.task }}
      notes: ["The test log from before the change: ${{ nodes.baseline.file }}"]
      angles:
        code: Where the behaviour belongs, the call paths through it, and the helpers and conventions to reuse.
        impact: The callers, public interfaces, stored data, configuration and documentation that the change could break.
        tests: How this area is tested, which fixtures exist, what is not covered, and what already fails in the test log below.
  plan:
    needs: [survey]
    tier: high
    agent: |
      Plan this change: ${{ inputs.task }}

      `criteria`: observable behaviours, including bad input and what must keep working.
      `design`: the approach, and the exact interfaces between slices, since their builders cannot talk.
      `slices`: one to four pieces that can be built at the same time, each with its own tests. List every
      file that a slice creates or edits, as a plain path that matches one of the globs ${{ inputs.writes }}.
      No file belongs to two slices. Leave shared wiring out: one engineer joins the slices afterwards.

      A survey of the project: ${{ nodes.survey.output.file | trusted }}
    attempts: 2
    schema:
      type: object
      required: [criteria, design, slices]
      additionalProperties: false
      properties:
        criteria: {type: array, minItems: 1, items: {type: string}}
        design: {type: string}
        slices:
          type: array
          minItems: 1
          maxItems: 4
          items:
            type: object
            required: [work, files]
            additionalProperties: false
            properties:
              work: {type: string}
              files: {type: array, minItems: 1, items: {type: string}}
  in-scope:
    needs: [plan]
    title: The plan claims no file that the user did not allow
    call: piton.library.steps:check_slices
    with: {slices: "${{ nodes.plan.output.slices }}", writes: "${{ inputs.writes }}"}
    back: {to: plan, max: 1}
  plan-review:
    needs: [in-scope]
    gate: |
      Should this plan be built? The request: ${{ inputs.task }}

      The plan:
      ${{ nodes.plan.output }}

      Check it against the code. Revise if the criteria miss part of the request, if a slice needs
      something from another that the design does not spell out, if stored data or callers would
      break, or if a much simpler design would do.
    back: {to: plan, max: 1}
  change:
    needs: [survey, plan-review]
    graph: part-change
    with:
      task: ${{ inputs.task }}
      test: ${{ inputs.test }}
      writes: ${{ inputs.writes }}
      slices: ${{ nodes.plan.output.slices }}
      notes:
        - "The plan: ${{ nodes.plan.file }}"
        - "A survey of the project: ${{ nodes.survey.output.file }}"
      reviews:
        correct: Is each criterion met, across the seams between slices too? Try empty, huge, repeated and concurrent input, and a failure halfway.
        tests: Would the tests fail if the code were wrong? Look for criteria with no test, mocks of the thing under test, and tests that were weakened.
        safe: Does it break a caller, a stored format or a setting? Can untrusted input reach a query, a path or a shell? Is a secret exposed?
  prove:
    needs: [change]
    run: [bash, -eo, pipefail, -c, "${{ inputs.test }}"]
  report:
    needs: [plan, change, prove]
    tier: low
    agent: |
      Write the description of this change for its pull request: ${{ inputs.task }}

      Say what it does, the design choice that a reviewer should know, and what the last test run
      showed. List anything needed to roll it out, and every reservation in the reviews.
      Claim nothing that the records below do not show.
outputs:
  report: ${{ nodes.report.output }}
