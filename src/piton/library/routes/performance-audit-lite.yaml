version: 2
goal: The largest costs on the hot path are found, and each points at a line that exists
justification: For one slow operation. It writes nothing. Use performance-audit-full for a whole system.
inputs:
  task: {default: the whole project, description: "what is slow, or what to audit, and under what load"}
  benchmark: {default: "", description: a shell command that measures or profiles it}
nodes:
  survey:
    graph: part-survey
    with:
      task: "A performance audit of ${{ inputs.task }}"
      angles:
        path: The code that runs most often or that users wait for, step by step, and the sizes of the data that it handles.
  inspect:
    needs: [survey]
    graph: part-inspect
    with:
      task: "Audit the performance of ${{ inputs.task }}."
      notes: ["A survey of the project: ${{ nodes.survey.output.file }}"]
      command: ${{ inputs.benchmark }}
      standard: >-
        A finding names the workload, how the cost grows with it, and the evidence. Say whether that is
        measured, in the output of the benchmark, or only reasoned; never invent a figure. High: it dominates
        a path that users wait for, or grows without bound. Medium: it will at ten times the load.
        Low: real but small. Each fix says how to measure its gain. Cold code is no finding.
      angles:
        hot: Work that grows faster than its input, a query or call for each item, the same result computed again, and data held whole that could stream.
outputs:
  report: ${{ nodes.inspect.output.report }}
  findings: ${{ nodes.inspect.output.findings }}
