version: 2
goal: Time, waiting and memory are audited against the real workload, and each finding has survived an attempt to refute it
justification: For a system that must scale, or that is slow for no known reason. It writes nothing, and the benchmark runs while no agent does.
inputs:
  task: {default: the whole project, description: "what is slow, or what to audit, and under what load"}
  benchmark: {default: "", description: a shell command that measures or profiles it}
jobs: 4
nodes:
  survey:
    graph: part-survey
    with:
      task: "A performance audit of ${{ inputs.task }}"
      angles:
        workload: What the real load is, from docs, settings, schemas and fixtures, and any stated target for latency, throughput or memory.
        path: The code that runs most often or that users wait for, step by step, with the caches, pools and indexes that it already has.
  inspect:
    needs: [survey]
    graph: part-inspect
    with:
      task: "Audit the performance of ${{ inputs.task }}."
      notes: ["A survey of the project: ${{ nodes.survey.output.file }}"]
      command: ${{ inputs.benchmark }}
      challenge: true
      standard: >-
        A finding names the workload, how the cost grows with it, and the evidence. Say whether that is
        measured, in the output of the benchmark, or only reasoned; never invent a figure. High: it dominates
        a path that users wait for, or grows without bound. Medium: it will at ten times the load.
        Low: real but small. Each fix says how to measure its gain. Cold code is no finding.
      angles:
        compute: Work that grows faster than its input, the wrong data structure, repeated parsing or copying, and work at start-up that few runs need.
        waiting: A query or call for each item, missing indexes, independent calls made in turn, blocking inside an event loop, and locks held across I/O.
        memory: Data loaded whole that could stream, caches and queues with no bound, objects kept past their use, and no back pressure.
outputs:
  report: ${{ nodes.inspect.output.report }}
  findings: ${{ nodes.inspect.output.findings }}
