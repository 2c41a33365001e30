"""What a prompt says of earlier work: other nodes, candidates, and the node's last attempt."""

from collections.abc import Iterator, Sequence

from piton.execution.attempt.evidence import is_artifact
from piton.execution.attempt.prompts.quotes import (
    PATCH_BYTES,
    QUOTE_BYTES,
    TOTAL_BYTES,
    Quotes,
    as_json,
    listed,
)
from piton.execution.order import Order, Upstream
from piton.graph.results import Changes, Evidence, Result, TestEdits

# Kinds whose output may be a maker's account of its own work, which a gate must not see.
MAKERS = ("agent", "turn", "graph", "join")


def earlier_nodes(order: Order, quotes: Quotes) -> list[str]:
    gate = order.node.kind == "gate"
    paragraphs = []
    for earlier in order.upstream:
        facts = list(_facts(earlier, quotes, gate=gate))
        if facts or gate or earlier.status != "passed":
            is_old = earlier.status == "replaced"
            status = "an earlier round, on which the next one built" if is_old else earlier.status
            paragraphs += [f"### {earlier.node} ({status})", *facts]
    return paragraphs


def candidates(order: Order, quotes: Quotes) -> Iterator[str]:
    """For the agent that picks among the candidates of a `best_of`: their work, not their words."""
    for one in order.candidates:
        result, name = one.result or Result("passed"), f"candidate {one.node}"
        yield f"### Candidate {one.node}"
        if result.changes:
            # An equal share each, so that the last is seen as well as the first.
            share = min(PATCH_BYTES, TOTAL_BYTES // 2 // len(order.candidates))
            yield from _changes(result.changes, name, quotes, gate=True, limit=share)
        if result.tests:
            yield from _test_edits(result.tests)
        share = min(QUOTE_BYTES, TOTAL_BYTES // 8 // len(order.candidates))
        yield from evidence_lines(result.evidence, name, quotes, gate=True, limit=share)


def last_attempt(order: Order, quotes: Quotes) -> Iterator[str]:
    """What the node's last attempt did, and whether that is still in the files."""
    if not (last := order.last_attempt):
        return
    changes, name = last.result.changes or Changes(), "the last attempt"
    if last.by_another:
        yield (
            "Another agent had this task before you, and its work was not accepted. Learn from "
            "what it tried, but judge for yourself: its approach may be what is wrong."
        )
    if last.discarded:
        yield (
            "The last attempt's changes were discarded, so the files are as they were before it. "
            "Make again whatever was right in it."
        )
    if changes.files:
        look = "" if last.discarded else " Read them as they are now, and go on from there."
        yield f"The last attempt changed these files: {listed(changes.files)}.{look}"
    if changes.patch and (last.discarded or last.by_another):
        yield quotes.file(f"the patch of {name}", changes.patch, PATCH_BYTES)
    # If it changed no file, its answer was its work.
    if (last.by_another or not changes.files) and _has_output(last.result):
        yield quotes.output(f"the answer of {name}", last.result.output, last.result.ref)


def _has_output(result: Result) -> bool:
    return bool(result.ref) or result.output not in (None, "")


def _facts(earlier: Upstream, quotes: Quotes, *, gate: bool) -> Iterator[str]:
    result, name = earlier.result, earlier.node
    if result is None:
        return
    hide_account = gate and earlier.kind in MAKERS and not (result.ref and is_artifact(result.ref))
    if earlier.command:
        yield quotes.output(f"the command of {name}", earlier.command, None)
        if result.exit_code is not None:
            yield f"The command exited with {result.exit_code}."
    shown = earlier.quoted or quotes.is_in_task(result.output, result.ref)
    is_empty_map = earlier.kind == "agent" and result.output == [] and not result.changes
    if _has_output(result) and not (shown or hide_account or is_empty_map):
        yield quotes.output(f"the output of {name}", result.output, result.ref)
    yield from _streams(earlier, result, quotes)
    if result.failure and hide_account:
        yield f"Its failure was of the class {result.failure.kind}."
    elif result.failure:
        text = f"{result.failure.message}\n{result.failure.tail}".strip()
        yield quotes.output(f"the failure of {name}", text, None)
    if result.changes:
        yield from _changes(result.changes, name, quotes, gate=gate)
    if result.tests and gate:
        yield from _test_edits(result.tests)
    yield from evidence_lines(result.evidence, name, quotes, gate=gate)


def _streams(earlier: Upstream, result: Result, quotes: Quotes) -> Iterator[str]:
    """The last lines of a command's streams, unless its output or failure shows them already."""
    output = result.output if isinstance(result.output, str) else ""
    failure = result.failure.tail if result.failure else ""
    is_output = earlier.stdout in output or bool(result.ref and not result.ref.json)
    streams = {"output": "" if is_output else earlier.stdout, "error": earlier.stderr}
    for stream, end in streams.items():
        if end and end not in failure:
            yield quotes.output(f"the end of the standard {stream} of {earlier.node}", end, None)


def _test_edits(edits: TestEdits) -> Iterator[str]:
    if edits.weakened:
        yield (
            f"It deleted, took lines from or marked as skipped these tests: "
            f"{listed(edits.weakened)}. Check that they prove no less than they did."
        )
    if edits.config:
        yield f"It changed how the tests are run, in {listed(edits.config)}."
    if edits.passed_old:
        yield "Its code also passes the tests as they were."
    elif edits.failure:
        yield "Its code was not shown to pass the tests as they were."
    if edits.failed_before:
        yield f"With its tests, the old code fails the check {as_json(edits.failed_before.name)}."


def _changes(
    changes: Changes, name: str, quotes: Quotes, *, gate: bool, limit: int = PATCH_BYTES
) -> Iterator[str]:
    if changes.files:
        yield f"It changed {listed(changes.files)}."
    elif gate and changes.unchecked:
        yield f"Its changes are not known: {changes.unchecked}"
    elif gate:
        yield "Git shows no file changed by it."
    if changes.left_by_checks and gate:
        yield f"Its checks left {listed(changes.left_by_checks)}, which is not its work."
    if changes.patch and gate:
        yield quotes.file(f"the patch of {name}", changes.patch, limit)
    elif changes.patch:
        yield f"Its patch is in {quotes.path(changes.patch)}"


def evidence_lines(
    facts: Sequence[Evidence], name: str, quotes: Quotes, *, gate: bool, limit: int = QUOTE_BYTES
) -> Iterator[str]:
    if files := [fact.name for fact in facts if fact.kind == "file"]:
        yield f"It left the files {listed(files)}."
    for fact in facts:
        if fact.kind == "check":
            yield f"The check {as_json(fact.name)} exited with {fact.exit_code}."
            if fact.ref and fact.ref.size and (gate or fact.exit_code):
                yield quotes.file(f"the output of a check of {name}", fact.ref, limit)
        elif fact.kind == "handoff":
            yield f"Its handoff is {as_json(fact.name)}."
            if fact.ref and not gate:
                yield quotes.file(f"the handoff of {name}", fact.ref)
