"""The rules for reviews and for reporting nodes, which concern more than one node."""

from collections.abc import Iterator, Mapping, Sequence

from piton.compat.graphagent.ancestry import Ancestry
from piton.compat.graphagent.spec import Findings, Task
from piton.compat.graphagent.values import Comparison, Source, read_condition, read_source
from piton.compat.record_checks import shown

Tasks = Mapping[str, Task]


def is_reviewer(task: Task) -> bool:
    return task.worker == "review" or task.worker.startswith("review-")


def check_reviews(
    tasks: Sequence[Task], known: Tasks, ancestry: Ancestry, findings: Findings, *, deep: bool
) -> None:
    report = findings.error if deep else findings.warn
    for task in tasks:
        if task.review and task.review.phase == "diff":
            for fault in _wiring_faults(task, known, ancestry):
                report(f"diff review {shown(task.id)} {fault}.", *task.where, "review")
            if deep and not any(_concludes(other, task.id, known) for other in tasks):
                message = (
                    f"in deep mode, diff review {shown(task.id)} must be followed by a required "
                    'node that maps its output and runs only if its verdict is "ACCEPT". Add one.'
                )
                findings.error(message, *task.where)
        elif deep and is_reviewer(task) and not task.review and not task.from_block:
            message = f'in deep mode, {task.subject} needs "review.phase": design or diff.'
            findings.error(message, *task.where, "worker_type")


def check_reporting(tasks: Sequence[Task], known: Tasks, findings: Findings) -> None:
    """Later versions of GraphAgent refuse these. Earlier ones ran them, so they only warn."""
    for task in (task for task in tasks if not task.from_block):
        tested = {comparison.source.node for comparison in _comparisons(task, known)}
        for need in (known[name] for name in task.depends_on if known[name].reports):
            if need.id not in tested:
                message = (
                    f"{task.subject} has no condition on {shown(need.id)}, which reports to its "
                    "parent, so it starts before the parent can act on the report."
                )
                findings.warn(message, *task.where, "depends_on")
            elif need.schema is None:
                message = (
                    f"{task.subject} tests the output of {shown(need.id)}, which has no "
                    '"output_schema" and may answer in prose. Give it one.'
                )
                findings.warn(message, *task.where, "condition")


def echoed_node(task: Task, known: Tasks) -> str | None:
    """The node whose fingerprint this review is given and has to repeat."""
    review = task.review
    if review is None or review.phase != "diff" or task.schema is None:
        return None
    source = Source(review.implementation_node_id or "", ("fingerprint",))
    return source.node if source in _sources(task, known) else None


def _wiring_faults(task: Task, known: Tasks, ancestry: Ancestry) -> Iterator[str]:
    assert task.review
    _, maker, proof = task.review
    if not (maker and proof and maker in known and proof in known):
        yield 'must name nodes of the graph as "implementation_node_id" and "verification_node_id"'
        return
    if not (ancestry.precedes(maker, proof) and ancestry.precedes(proof, task.id)):
        yield f'must come after "{proof}", and that after "{maker}"'
    sources = _sources(task, known)
    if Source(maker, ("fingerprint",)) not in sources:
        yield f"must map {maker}.output.fingerprint"
    if sources.isdisjoint(Source(maker, (part,)) for part in ("diff", "patch", "changed_files")):
        yield f"must map {maker}.output.diff, .patch or .changed_files"
    if not any(source.node == proof for source in sources):
        yield f"must map {proof}.output"
    if not _requires(task, proof, "PASS", known):
        yield f'must have the condition {proof}.output.verdict == "PASS"'
    if task.schema is None:
        yield 'must have an "output_schema", to answer with its "implementation_fingerprint"'


def _concludes(task: Task, review: str, known: Tasks) -> bool:
    bound = task.depends_on if task.mapping is None else [s.node for s in _sources(task, known)]
    return task.required and review in bound and _requires(task, review, "ACCEPT", known)


def _requires(task: Task, node: str, verdict: str, known: Tasks) -> bool:
    return any(
        (source.node, sign, value) == (node, "==", verdict)
        for source, sign, value in _comparisons(task, known)
    )


def _comparisons(task: Task, known: Tasks) -> list[Comparison]:
    return [read for text in task.conditions if (read := read_condition(text, known))]


def _sources(task: Task, known: Tasks) -> set[Source]:
    return {read_source(text, known) for text in (task.mapping or {}).values()}
