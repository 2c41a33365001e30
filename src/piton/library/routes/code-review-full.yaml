version: 2
goal: A change is reviewed from four angles, and each finding has survived an attempt to refute it
justification: For a large or risky change. It writes nothing.
inputs:
  base: {default: HEAD, description: "the branch or commit to compare with; HEAD reviews what is not yet committed"}
  task: {default: what its commit messages and code suggest, description: what the change is meant to do}
  test: {default: "", description: a shell command whose result is evidence}
jobs: 4
nodes:
  diff:
    graph: part-diff
    with: {base: "${{ inputs.base }}"}
  survey:
    needs: [diff]
    graph: part-survey
    with:
      task: "Review the change below. It is meant to do this: ${{ inputs.task }}"
      notes: ["The change under review: ${{ nodes.diff.output.file }}"]
      angles:
        context: Which behaviours the change alters, who calls the changed code, which invariants it must keep, and why the history says that the old code was as it was.
  inspect:
    needs: [diff, survey]
    graph: part-inspect
    with:
      task: "Review a code change. It is meant to do this: ${{ inputs.task }}"
      notes:
        - "The change under review: ${{ nodes.diff.output.file }}"
        - "A survey of the project: ${{ nodes.survey.output.file }}"
      command: ${{ inputs.test }}
      challenge: true
      standard: >-
        A finding is a fault that this change brings in, with the input or sequence that shows it.
        High: wrong results, lost data or a security hole in ordinary use. Medium: the same in rare
        conditions, or new behaviour with no test. Low: it will mislead the next maintainer. Style is no finding.
      angles:
        logic: Wrong conditions, boundaries, units and order; errors that are swallowed; resources not released; races; a part of the intent that is missing.
        contracts: Callers, stored data, wire formats, settings and documentation that the change breaks or leaves stale, during a rollout and a rollback too.
        security: Untrusted input that now reaches a query, path, shell, template or parser; a missing permission check; a secret in code or logs.
        tests: New behaviour that no test would catch if it broke; tests that cannot fail or depend on timing; assertions that were weakened.
outputs:
  report: ${{ nodes.inspect.output.report }}
  findings: ${{ nodes.inspect.output.findings }}
