version: 1
name: release
goal: The release is out, and its notes say “why” in 한국어 too
justification: {approval: The maintainer asked for it}
brief: {verdict: ready, scope: the parser alone}
language: ko
inputs:
  version: {default: 1.30, description: What to release}
  shards: {type: integer, default: 2, choices: [1, 2, 4]}
  dry: {type: boolean, default: no}
jobs: 4
order: file
fail_fast: true
limits: {nodes: 50, retries: 3, amends: 2, high_tier: 2, cost_usd: 2.5, tokens: 90000, time: 1h30m}
env: {STAGE: "${{ inputs.version }}"}
inherit_env: [AWS_*]
secrets: [TOKEN]
base_env: [PATH, HOME]
isolation: node
workspace: {link: [.venv], setup: make setup}
sandbox: true
tests: [tests/**]
defaults:
  timeout: 10m
nodes:
  start: echo start
  plan:
    title: Choose a way
    needs: [start]
    run: [./plan, "${{ inputs.shards }}"]
    routes: [quick, full]
    schema: {type: object}
    priority: 5
    reads: [plan.toml]
    cache: true
  test:
    needs: [plan]
    on: {plan: [full]}
    if: not inputs.dry
    for_each: {python: [3.10, 3.11], shard: range(inputs.shards)}
    jobs: 2
    run: |
      tox -e "py$PYTHON"
      echo done
    env: {PYTHON: "${{ item.python }}"}
    shell: bash -eu
    cwd: tests
    attempts: 3
    backoff: 500ms
    repair: {agent: Make it pass, max: 2}
    optional: true
    queue: linux
  notes:
    needs: [plan]
    agent: "Write notes on: ${{ nodes.start.output }}"
    use: claude
    tier: low
    tools: [shell, web]
    idle: 10m
    reads: [src/**]
    writes: [docs/**]
    check: [make docs, [test, -s, docs/notes.md]]
    fails_before: true
    produces: [docs/notes.md]
    handoff: docs/handoff.md
    inherit_env: [EDITOR]
    secrets: [DOCS_KEY]
  tidy:
    needs: [start, notes]
    agent: Tidy up
    continues: notes
    shared: true
  review:
    needs: [notes, tidy]
    gate: Are the notes true?
    back: {to: notes, max: 2, if: nodes.review.verdict != 'accept'}
    notify: true
    notify_every: 10m
  both:
    needs: [test, review]
    join: any
  count:
    needs: [both]
    call: tools.stats:count
    with: {depth: 2, names: [a, b]}
  pack:
    needs: [count]
    graph:
      inputs:
        tag:
      nodes:
        zip: zip "$INPUT_TAG"
      outputs: {file: nodes.zip.output}
    with: {tag: 2.10}
  announce:
    needs: [pack]
    turn: Draft the announcement of ${{ nodes.pack.output.file }}
  region: {ask: Which region?, choices: [eu, us], default: eu, timeout: 1d}
  copies: {ask: How many copies?, schema: {type: integer}}
  soak: {wait: 2h}
  embargo: {wait: 2030-01-31T09:00+09:00}
  green: {wait: {check: ./ci-is-green, every: 30s}, timeout: 1h}
  signed: {wait: signal}
  tune: {needs: [review], run: ./tune, writes: [tuned/**], best_of: 2, pick: {run: ./score}}
  migrate: {run: ./migrate, lock: db}
  planned: {needs: [announce], graph: {from: announce}}
  ask:
    needs: [announce]
    approve: Ship it?
    covers: [ship]
  ship:
    needs: [ask]
    run: ./ship
    access: destructive
    targets: [the old release]
    effect: once
    key: ${{ run.id }}
    reconcile: ./shipped
  clean:
    needs: [ship]
    join: always
    undoes: start
    run: ./clean
verify: review
criteria:
  - {claim: The tag exists, check: git describe}
outputs:
  notes: nodes.notes.output
  line: Released ${{ inputs.version }}
