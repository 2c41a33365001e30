version: 2
goal: An outside action is proposed, approved by a person, done once, and confirmed
justification: For anything that leaves this machine. The command that runs is exactly the one that was approved, and a crash never repeats it.
inputs:
  task: {description: why the action is wanted}
  action: {description: the shell command that does it}
  confirm: {description: a shell command that changes nothing and exits 0 only once the action has taken effect}
  notes: {type: list, default: [], description: files with background for the proposal}
verify: confirm
nodes:
  prepare:
    use: explore
    agent: |
      A person must decide whether this command may run. Write the proposal that they will read.

      Purpose: ${{ inputs.task }}
      Command: ${{ inputs.action }}
      Confirmed afterwards by: ${{ inputs.confirm }}

      Do not run it. Read any script or config that it uses, then give four short paragraphs:
      Target: exactly which account, host, branch or audience it reaches.
      Effect: what will be different, and who will notice.
      Undo: the steps that reverse it, or that nothing does.
      Doubts: anything that does not match the purpose, or that you could not find out.

      ${{ 'Background to read first:\n\n' ~ inputs.notes | join('\n\n') if inputs.notes else '' }}
  approve:
    needs: [prepare]
    approve: |
      Go ahead? ${{ inputs.task }}

      ${{ nodes.prepare.output }}
    covers: [act]
  act:
    needs: [approve]
    run: [bash, -eo, pipefail, -c, "${{ inputs.action }}"]
    access: external
    inherit_env: ["*"]
    # A failed confirmation may be a network fault, so it never counts as "it did not happen".
    reconcile: bash -eo pipefail -c "$INPUT_CONFIRM" || exit 1
  confirm:
    needs: [act]
    run: [bash, -eo, pipefail, -c, "${{ inputs.confirm }}"]
    inherit_env: ["*"]
    attempts: 4
    backoff: 5s
outputs:
  proposal: ${{ nodes.prepare.output }}
  result: ${{ nodes.act.output }}
  confirmation: ${{ nodes.confirm.output }}
