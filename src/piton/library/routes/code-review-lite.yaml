version: 2
goal: A change is reviewed, and each finding points at a line that exists
justification: For an everyday change. It writes nothing. Use code-review-full for a large or risky one.
inputs:
  base: {default: HEAD, description: "the branch or commit to compare with; HEAD reviews what is not yet committed"}
  task: {default: what its commit messages and code suggest, description: what the change is meant to do}
  test: {default: "", description: a shell command whose result is evidence}
nodes:
  diff:
    graph: part-diff
    with: {base: "${{ inputs.base }}"}
  inspect:
    needs: [diff]
    graph: part-inspect
    with:
      task: "Review a code change. It is meant to do this: ${{ inputs.task }}"
      notes: ["The change under review: ${{ nodes.diff.output.file }}"]
      command: ${{ inputs.test }}
      standard: >-
        A finding is a fault that this change brings in, with the input or sequence that shows it.
        High: wrong results, lost data or a security hole in ordinary use. Medium: the same in rare
        conditions, or new behaviour with no test. Low: it will mislead the next maintainer. Style is no finding.
      angles:
        correctness: Read each changed function whole, with its callers. Does it do what is meant, on bad and boundary input too, and would the tests notice if it did not?
outputs:
  report: ${{ nodes.inspect.output.report }}
  findings: ${{ nodes.inspect.output.findings }}
