# Every kind and field of the block form.
config:
  name: repair
  objective: Stop the importer from dropping {{rows}}
  max_concurrency: 1
  blocks:
    - {id: map, kind: explore, instruction: Start at import.py, skills: [grep]}
    - {id: cause, kind: debug, depends_on: [map]}
    - {id: design, kind: plan, depends_on: [cause], worker_type: general}
    - {id: gate, kind: review, depends_on: [design], report_to_parent: false}
    - {id: mend, kind: coding, depends_on: [gate], required: true}
    - {id: spike, kind: prototype, depends_on: [gate], worker_config: {timeout_ms: 9000}}
    - {id: prove, kind: verify, depends_on: [mend, spike]}
    - {id: judge, kind: review, depends_on: [prove]}
    - {id: tell, kind: synthesize, depends_on: [judge]}
