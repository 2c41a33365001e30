# Every field of the node form.
title: Add a unit converter
mode: deep
admission:
  brief_revision: 2
  qa_mode: GRILL
  verdict: WAIVED
  waiver_reason: The owner is away
  acknowledged_risks: [Rounding may differ]
  protocol_version: 1
  state: CONSUMED
  fingerprint: stale
  brief:
    goal: Miles can be shown as kilometres
    scope: {in: [units], out: [currency]}
    constraints: [No new dependency]
    assumptions: [Input is a float]
    acceptance_criteria: [The tests pass]
    evidence_required: [Test output]
    risks: [Rounding]
    review_plan: [One diff review]
    open_questions: [How many digits?]
    blocking_questions: [Which mile?]
config:
  name: converter
  max_concurrency: 1
  max_node_replan_attempts: 2
  max_total_nodes: 12
  node_defaults:
    required: true
    report_to_parent: false
    worker_config: {timeout_ms: 30000}
    model: {providerID: acme, modelID: large}
  nodes:
    - id: survey
      name: Look around
      worker_type: explore
      depends_on: []
      prompt_template: {id: code-explore, input: {target: units}}
    - id: prior-art
      name: Search the archive
      worker_type: explore
      depends_on: []
      required: false
      worker_config: {timeout_ms: 5000}
      prompt_template: {id: archive, input: {years: {from: 2019}}}
    - id: design
      name: Judge the design
      worker_type: review
      depends_on: [survey, prior-art]
      report_to_parent: true
      review: {phase: design}
      prompt_template: {inline: "Sound? {{ survey }} {{prior-art}} Keep ${ {x} } as it is."}
      output_schema:
        type: object
        required: [verdict, risks]
        additionalProperties: false
        properties:
          verdict: {enum: [continue, replan]}
          risks: {type: array, items: {type: string, minLength: 1}, uniqueItems: true}
    - id: mitigate
      name: Deal with the risks
      worker_type: plan
      depends_on: [design]
      condition: design.output.risks.length > 3
      prompt_template: {inline: Plan for the risks.}
    - id: brief-team
      name: Pass the plan on
      worker_type: general
      depends_on: [mitigate]
      prompt_template: {inline: "Tell the team: {{mitigate}}"}
    - id: write
      name: Write it
      worker_type: build
      depends_on: [design, brief-team]
      condition: design.output.verdict != replan
      input_mapping: {first: design.output.risks.0, all: design.output.risks, told: brief-team}
      model: {providerID: acme, modelID: coder}
      prompt_template: {inline: "Write it. Mind {{first}}."}
      output_schema: {type: object, required: [fingerprint, diff]}
    - id: test
      name: Test it
      worker_type: verify
      depends_on: [write]
      prompt_template: {id: verify}
    - id: judge
      name: Judge the change
      worker_type: review-logic
      depends_on: [test]
      condition: test.output.verdict == 'PASS'
      review: {phase: diff, implementation_node_id: write, verification_node_id: test}
      input_mapping: {print: write.output.fingerprint, diff: write.output.diff, proof: test.output}
      prompt_template: {inline: "Judge {{diff}}"}
      output_schema: {type: object, required: [verdict], properties: {verdict: {type: string}}}
    - id: close
      name: Sum up
      worker_type: general
      depends_on: [judge]
      condition: judge.output.verdict == "ACCEPT"
      prompt_template: {inline: "Sum up {{judge}}"}
