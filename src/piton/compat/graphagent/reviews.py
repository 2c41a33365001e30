"""The rules for reviews and for reporting nodes, and the output `unresolved_reviews`."""

from collections.abc import Iterator, Mapping, Sequence

from piton.compat.checks import quote
from piton.compat.graphagent.ancestry import Ancestry
from piton.compat.graphagent.expressions import (
    Comparison,
    Source,
    quoted,
    read_condition,
    read_source,
)
from piton.compat.graphagent.schemas import verdicts_of
from piton.compat.graphagent.tasks import Problems, Task
from piton.graph.expressions.syntax import spell
from piton.graph.model import Graph
from piton.graph.plan import Plan, Step, reach

Tasks = Mapping[str, Task]
UNRESOLVED = "unresolved_reviews"


def is_reviewer(task: Task) -> bool:
    return task.worker == "review" or task.worker.startswith("review-")


def check_reviews(
    tasks: Sequence[Task], known: Tasks, ancestry: Ancestry, problems: Problems, *, deep: bool
) -> None:
    report = problems.error if deep else problems.warn
    for task in tasks:
        if task.review and task.review.phase == "diff":
            for fault in _diff_review_faults(task, known, ancestry):
                report(f"diff review {quote(task.id)} {fault}.", *task.where, "review")
            if deep and not any(_acts_on(other, task.id, known) for other in tasks):
                message = (
                    f"in deep mode, diff review {quote(task.id)} must be followed by a required "
                    'node that maps its output and runs only if its verdict is "ACCEPT". Add one.'
                )
                problems.error(message, *task.where)
        elif deep and is_reviewer(task) and not task.review and not task.from_block:
            message = f'in deep mode, {task.subject} needs "review.phase": design or diff.'
            problems.error(message, *task.where, "worker_type")


def check_reporting(tasks: Sequence[Task], known: Tasks, problems: Problems) -> None:
    """Later versions of GraphAgent refuse these. Earlier ones ran them, so they only warn."""
    for task in (task for task in tasks if not task.from_block):
        tested = {comparison.source.node for comparison in _comparisons(task, known)}
        for need in (known[name] for name in task.depends_on if known[name].reports):
            if need.id not in tested:
                message = (
                    f"{task.subject} has no condition on {quote(need.id)}, which reports to its "
                    "parent, so it starts before the parent can act on the report."
                )
                problems.warn(message, *task.where, "depends_on")
            elif need.schema is None:
                message = (
                    f"{task.subject} tests the output of {quote(need.id)}, which has no "
                    '"output_schema" and may answer in prose. Give it one.'
                )
                problems.warn(message, *task.where, "condition")


def reviewed_node(task: Task, known: Tasks) -> str | None:
    """The node whose fingerprint this review is given and has to repeat."""
    review = task.review
    if review is None or review.phase != "diff" or task.schema is None:
        return None
    source = Source(review.implementation_node_id or "", ("fingerprint",))
    return source.node if source in _sources(task, known) else None


def _diff_review_faults(task: Task, known: Tasks, ancestry: Ancestry) -> Iterator[str]:
    assert task.review
    _, writer, proof = task.review
    if not (writer and proof and writer in known and proof in known):
        yield 'must name nodes of the graph as "implementation_node_id" and "verification_node_id"'
        return
    if not (ancestry.precedes(writer, proof) and ancestry.precedes(proof, task.id)):
        yield f'must come after "{proof}", and that after "{writer}"'
    sources = _sources(task, known)
    if Source(writer, ("fingerprint",)) not in sources:
        yield f"must map {writer}.output.fingerprint"
    if sources.isdisjoint(Source(writer, (part,)) for part in ("diff", "patch", "changed_files")):
        yield f"must map {writer}.output.diff, .patch or .changed_files"
    if not any(source.node == proof for source in sources):
        yield f"must map {proof}.output"
    if not _requires(task, proof, "PASS", known):
        yield f'must have the condition {proof}.output.verdict == "PASS"'
    if task.schema is None:
        yield 'must have an "output_schema", to answer with its "implementation_fingerprint"'


def _acts_on(task: Task, review: str, known: Tasks) -> bool:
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


def outputs_of(graph: Graph) -> dict[str, str]:
    """The output that lists each review that did not accept and that no later one has replaced.

    A rejecting review is a passed node, so a run can be complete although its work was refused.
    """
    reviews = dict.fromkeys(step for step in Plan(graph).steps.values() if _is_review(step))
    terms = []
    for review in reviews:
        after = reach(review.dependents, lambda step: () if step in reviews else step.dependents)
        later = sorted(step.node.id for step in after if step in reviews)
        name = review.node.id
        tests = [
            f"{_field(name, 'status')} == 'passed'",
            f"{_field(name, 'output', 'verdict')} | default(null) != 'ACCEPT'",
            *(f"{_field(other, 'status')} != 'passed'" for other in later),
        ]
        terms.append(f"{quoted(name)} if {' and '.join(tests)} else null")
    listed = "${{ [" + ", ".join(terms) + "] | select('string') | list }}"
    return {UNRESOLVED: listed} if terms else {}


def _is_review(step: Step) -> bool:
    verdicts = verdicts_of(step.node.schema, if_free=[])
    return "ACCEPT" in verdicts and "REJECT" in verdicts


def _field(node: str, *path: str) -> str:
    return spell(("nodes", node, *path))
