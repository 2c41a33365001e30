version: 2
goal: A change since the last look is noticed and explained, and nothing is done about it unasked
justification: For a scheduler to start with --fresh. When nothing has changed, no model is called.
inputs:
  task: {description: "what is being watched, and which changes matter"}
  probe: {description: "a shell command that changes nothing and prints the present state, without timestamps"}
  notify: {default: "", description: "a shell command that sends $REPORT somewhere; it waits for approval unless the run has --allow notify"}
nodes:
  inspect:
    run: [sh, -c, "${{ inputs.probe }}"]
    timeout: 5m
    attempts: 2
    backoff: 5s
  classify:
    needs: [inspect]
    # The first look at a probe only sets the baseline.
    if: >-
      (previous.outputs.seen if previous.outputs else []) | selectattr('probe', 'eq', inputs.probe)
      | rejectattr('state', 'eq', nodes.inspect.output) | length > 0
    tier: low
    agent: |
      You are watching this: ${{ inputs.task }}

      The state at the last look:
      ${{ (previous.outputs.seen | selectattr('probe', 'eq', inputs.probe) | first).state }}

      The state now:
      ${{ nodes.inspect.output }}

      Say what differs, and whether it is a change that matters by the description above.
      A new order of the same lines does not. If you cannot tell, it matters.
    attempts: 2
    schema:
      type: object
      required: [matters, difference]
      additionalProperties: false
      properties: {matters: {type: boolean}, difference: {type: string}}
  analyze:
    needs: [inspect, classify]
    if: nodes.classify.output.matters
    use: explore
    agent: |
      Something changed in what you are watching: ${{ inputs.task }}

      Write an alert of at most ten lines for someone who has no context: what changed, what it
      affects, its likely cause with the evidence for that, and what to do first and how soon.
      Recommend; do not act.
  notify:
    needs: [analyze]
    if: inputs.notify != ''
    run: [bash, -eo, pipefail, -c, "${{ inputs.notify }}"]
    env: {REPORT: "${{ nodes.analyze.output }}"}
    inherit_env: ["*"]
    access: external
outputs:
  # Every probe's last state is handed on, since monitors in one project share `previous`.
  seen: >-
    ${{ [{'probe': inputs.probe, 'state': nodes.inspect.output}] +
    ((previous.outputs.seen if previous.outputs else []) | rejectattr('probe', 'eq', inputs.probe))[:49] }}
  changed: ${{ nodes.classify.status == 'passed' }}
  report: ${{ nodes.analyze.output }}
