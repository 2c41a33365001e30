"""Blocks, expanded to the nodes that they stand for."""

from dataclasses import replace
from typing import Any, NamedTuple

from piton.compat import checks
from piton.compat.checks import Fields, quote, subject_of
from piton.compat.graphagent.ancestry import Ancestry, ancestry_of
from piton.compat.graphagent.prompts import FAN_OUT, INSTRUCTIONS
from piton.compat.graphagent.tasks import FLAGS, IDS, Problems, Review, Task, model_of, timeout_of
from piton.formats.document import Where

_STRING = {"type": "string"}
_LIST = {"type": "array"}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(properties), "properties": properties}


def _choice(*words: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(words)}


_CHANGE = _object(summary=_STRING, changed_files=_LIST | {"items": _STRING}, fingerprint=_STRING)
_VERIFICATION = _object(verdict=_choice("PASS", "FAIL"), summary=_STRING, evidence=_LIST)
_REMARKS = {"summary": _STRING, "findings": _LIST, "required_actions": _LIST}
_REVIEW = _object(verdict=_choice("ACCEPT", "REVISE", "REJECT", "BLOCKED"), **_REMARKS)
_DIFF_REVIEW = _object(
    verdict=_choice("ACCEPT", "REJECT"), implementation_fingerprint=_STRING, **_REMARKS
)
_PACKAGE = _object(id=_STRING, instruction=_STRING, write_set=_LIST | {"items": _STRING})
_PACKAGES = _object(summary=_STRING, packages=_LIST | {"items": _PACKAGE})


class Kind(NamedTuple):
    worker: str
    required: bool
    reports: bool = False
    schema: dict[str, Any] | None = None
    # The optional nodes that come first: the suffix of each id -> its worker, if not the block's.
    helpers: tuple[tuple[str, str | None], ...] = ()


KINDS = {
    "explore": Kind("explore", required=False),
    "plan": Kind("plan", required=True),
    "coding": Kind("build", required=False, schema=_CHANGE),
    "prototype": Kind("build", required=False, schema=_CHANGE),
    "debug": Kind("general", required=True, helpers=(("evidence", "explore"),)),
    "verify": Kind("general", required=True, schema=_VERIFICATION),
    "review": Kind("general", True, True, _REVIEW, (("standards", None), ("intent", None))),
    "synthesize": Kind("general", required=True, reports=True),
}
_BLOCK: Fields = {
    "id": checks.matching(
        r"[A-Za-z0-9][A-Za-z0-9_-]*", "letters, digits, - and _, not led by - or _"
    ),
    "kind": checks.one_of(*KINDS),
    "depends_on": IDS.optional,
    "instruction": checks.STRING.optional,
    "worker_type": checks.TEXT.optional,
    "skills": IDS._replace(wanted="a list of names").optional,
    "fan_out": checks.TEXT.optional,
    **FLAGS,
}


def expand(
    content: dict[str, Any], defaults: dict[str, Any], where: Where, problems: Problems
) -> list[Task]:
    mains, kinds = [], {}
    for index, record in enumerate(content["blocks"]):
        place = (*where, "blocks", index)
        if problems.check(record, _BLOCK, subject_of(record, "block", index), place):
            mains.append(_main_task(record, content["objective"], defaults, place))
            kinds[record["id"]] = record["kind"]
    problems.stop_on_errors()
    # A dependency that is no block may be a node of the run. That is checked later.
    outside = {need: Task(need, ()) for task in mains for need in task.depends_on}
    ancestry = ancestry_of(mains, outside, problems)
    tasks = {task.id: _after_review(task, kinds, problems) for task in mains}
    for writer in (task for task in mains if task.fan_out):
        _ask_for_packages(writer, tasks, kinds, problems)
    aggregates = {}
    for name in (name for name, kind in kinds.items() if kind == "review"):
        if aggregate := _bind_to_diff(tasks[name], tasks, kinds, ancestry, problems):
            aggregates[name] = [aggregate]
    problems.stop_on_errors()
    return [
        part
        for name, task in tasks.items()
        for part in (*aggregates.get(name, ()), *_with_helpers(task, KINDS[kinds[name]]))
    ]


def _main_task(
    record: dict[str, Any], objective: str, defaults: dict[str, Any], where: Where
) -> Task:
    kind = KINDS[record["kind"]]
    parts = [f"Objective: {objective.strip()}", record.get("instruction", "").strip()]
    if skills := record.get("skills"):
        parts.append(f"Use these skills, where you have them: {', '.join(skills)}.")
    return Task(
        record["id"],
        tuple(dict.fromkeys(record.get("depends_on", ()))),
        worker=record.get("worker_type", kind.worker),
        # Passed as values, so that braces in the author's words stay as they are.
        prompt="{{task}}\n\n{{instructions}}",
        static={
            "task": "\n\n".join(filter(None, parts)),
            "instructions": INSTRUCTIONS[record["kind"]],
        },
        required=record.get("required", kind.required),
        reports=record.get("report_to_parent", kind.reports),
        timeout_ms=timeout_of(record, defaults),
        schema=kind.schema,
        model=model_of(defaults),
        fan_out=record.get("fan_out"),
        from_block=True,
        where=where,
    )


def _after_review(task: Task, kinds: dict[str, str], problems: Problems) -> Task:
    """A block that follows a review runs only if the review accepts."""
    reviews = [need for need in task.depends_on if kinds.get(need) == "review"]
    if len(reviews) > 1:
        message = (
            f"block {quote(task.id)} depends on more than one review: {', '.join(reviews)}. "
            "Put them in a row, or merge them into one."
        )
        problems.error(message, *task.where, "depends_on")
    if not reviews:
        return task
    mapping = {reviews[0]: f"{reviews[0]}.output"} if kinds[task.id] == "synthesize" else None
    return replace(task, conditions=(f'{reviews[0]}.output.verdict == "ACCEPT"',), mapping=mapping)


def _ask_for_packages(
    writer: Task, tasks: dict[str, Task], kinds: dict[str, str], problems: Problems
) -> None:
    """Have the plan that a block fans out from answer with its work packages."""
    plan = tasks.get(writer.fan_out or "")
    if not plan or (kinds[writer.id], kinds[plan.id]) != ("coding", "plan"):
        fault = 'can have "fan_out" only if it is a coding block and names a plan block.'
    elif plan.schema:
        fault = f"is the second to fan out from {quote(plan.id)}. Keep one."
    else:
        static = plan.static | {"instructions": INSTRUCTIONS["plan"] + FAN_OUT["plan"]}
        tasks[plan.id] = replace(plan, schema=_PACKAGES, static=static)
        return
    problems.error(f"block {quote(writer.id)} {fault}", *writer.where, "fan_out")


def _bind_to_diff(
    review: Task,
    tasks: dict[str, Task],
    kinds: dict[str, str],
    ancestry: Ancestry,
    problems: Problems,
) -> Task | None:
    """Tie a review that follows writers to their work. Gives the node that sums it up, if any."""
    before = [name for name in kinds if ancestry.precedes(name, review.id)]
    writers = [name for name in before if kinds[name] in ("coding", "prototype")]
    proofs = [name for name in before if kinds[name] == "verify"]
    if not writers:
        return None
    if len(proofs) != 1 or not all(ancestry.precedes(name, proofs[0]) for name in writers):
        message = (
            f"review {quote(review.id)} judges what {', '.join(writers)} wrote, so exactly one "
            f"verify block must come before it and after every writer. It follows "
            f"{', '.join(proofs) or 'none'}."
        )
        problems.error(message, *review.where)
        return None
    proof, aggregate = tasks[proofs[0]], None
    source = max(writers, key=ancestry.order.index)
    if not all(name == source or ancestry.precedes(name, source) for name in writers):
        source = f"{review.id}--aggregate"
        aggregate = replace(
            _helper_task(review, "aggregate", "explore"),
            depends_on=tuple(writers),
            required=True,
            conditions=(),
            schema=_CHANGE,
        )
        others = (need for need in proof.depends_on if need not in writers)
        tasks[proof.id] = replace(proof, depends_on=(*others, source))
    tasks[review.id] = replace(
        review,
        conditions=(*review.conditions, f'{proof.id}.output.verdict == "PASS"'),
        mapping={
            "changed_files": f"{source}.output.changed_files",
            "fingerprint": f"{source}.output.fingerprint",
            "verification": f"{proof.id}.output",
        },
        schema=_DIFF_REVIEW,
        review=Review("diff", source, proof.id),
    )
    return aggregate


def _with_helpers(main: Task, kind: Kind) -> list[Task]:
    helpers = [_helper_task(main, suffix, worker) for suffix, worker in kind.helpers]
    needs = (*(helper.id for helper in helpers), *main.depends_on)
    return [*helpers, replace(main, depends_on=needs)]


def _helper_task(main: Task, suffix: str, worker: str | None) -> Task:
    return replace(
        main,
        id=f"{main.id}--{suffix}",
        worker=worker or main.worker,
        static=main.static | {"instructions": INSTRUCTIONS[suffix]},
        required=False,
        reports=False,
        schema=None,
        review=None,
    )
