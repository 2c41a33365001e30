"""The last lines that a run prints: its state, the cause, and what to type next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from piton.cli.common import Session
from piton.cli.text import duration, first_line, listed, moment, plain
from piton.control.run import Run
from piton.control.views.display import cost, state_of
from piton.control.views.run_reader import branch_of, handle_of
from piton.graph.expressions import as_text
from piton.kernel.views import NodeView, RunView

if TYPE_CHECKING:
    from piton.control.views.pending import Pending

FAILURES_SHOWN = 5
REQUESTS_SHOWN = 20
TAIL_LINES = 15
DIFF_LINES = 200
OUTPUT_LINES = 200
OUTPUT_CHARS = 2000


def closing(session: Session, run: Run, summary: RunView) -> list[str]:
    lines = failure_lines(run) if summary.counts.get("failed") else []
    pending = run.pending(expired=True) if summary.counts.get("waiting") else []
    for request in pending[:REQUESTS_SHOWN]:
        tag = "[approval] " if request.reason == "approval" else "[node] "
        shown = "\n".join(request_lines(session, run.id, request, brief=True)).split("\n")
        lines += shown if request.reason == "turn" else [tag + line for line in shown]
    if len(pending) > REQUESTS_SHOWN:
        lines.append(
            f"[run] {len(pending) - REQUESTS_SHOWN} more: {session.command('next', run.id)}"
        )
    for name, value in (summary.outputs or {}).items():
        lines += _output_lines(plain(name), as_text(value))
    if branch := branch_of(run) if summary.state == "COMPLETE" else None:
        lines.append(f"[run] the work is on the branch {branch}")
    return [*lines, f"[done] {summary_line(summary)}. {next_step(session, summary, pending)}"]


def _output_lines(name: str, text: str) -> list[str]:
    """An output of several lines, such as a report, is often all that the run was for."""
    said = text.strip().split("\n", OUTPUT_LINES)
    if len(said) == 1:
        return [f"[run] output {name}: {first_line(text, OUTPUT_CHARS)}"]
    shown = [
        f"{line[:OUTPUT_CHARS]}…" if len(line) > OUTPUT_CHARS else line
        for line in said[:OUTPUT_LINES]
    ]
    if len(said) > OUTPUT_LINES:
        shown.append("… `piton status --json` has the rest.")
    return [f"[run] output {name}:", *(f"[run] | {line}".rstrip() for line in shown)]


def summary_line(summary: RunView) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in summary.counts.items())
    facts = f"{counts} in {duration(summary.seconds)}"
    if spent := cost(summary):
        facts += f", {spent}"
    detail = f": {first_line(summary.detail).rstrip('.')}" if summary.detail else ""
    return f"{state_of(summary)} — {plain(summary.run)}{detail} ({facts})"


def root_failures(run: Run, since: float = 0.0) -> list[NodeView]:
    """The failed nodes, without the maps and inner graphs that failed because of them."""
    failed = [node for node in run.nodes("failed", limit=1000) if (node.ended_at or 0) >= since]
    holders = {node.parent for node in failed if not node.id.endswith("/repair")}
    return [node for node in failed if not node.tolerated and node.id not in holders]


def failure_lines(run: Run, since: float = 0.0) -> list[str]:
    lines = []
    for node in root_failures(run, since)[:FAILURES_SHOWN]:
        if node.failure:
            message, tail = node.failure.message, node.failure.tail.splitlines()[-TAIL_LINES:]
            said = message.splitlines() if first_line(message) != message else []
            if node.title:
                said.insert(0, first_line(node.title))
            lines += [f"[fail] {plain(node.id)} | {line}" for line in (*said, *tail)]
    return lines


def next_step(session: Session, summary: RunView, pending: list[Pending]) -> str:
    run, command = summary.run, session.command
    if summary.state == "RUNNING":
        return f"Next: {command('wait', run)}"
    if summary.state == "COMPLETE":
        return f"Next: {command('report', run)}"
    if summary.state == "INTERRUPTED":
        return f"Nodes and clean-up wait for a resume or a cancel. Next: {command('resume', run)}"
    if summary.in_doubt:
        redo = command("resolve", run, summary.in_doubt, "--redo", "--resume")
        return f"It runs only once. If it had no effect: {redo}, or if it did, --done"
    if summary.state == "FAILED" or (summary.reason == "verdict" and not pending):
        amend = command("amend", run, summary.source or "FILE", "--resume")
        if way_on := _past_refusal(session, summary):
            return way_on
        if not _retry_helps(summary):
            return f"Next, after an edit: {amend}"
        other = f", or after an edit: {amend}" if summary.source else ""
        return f"Next: {command('retry', run)}{other}"
    if summary.reason == "budget":
        name = summary.detail.split()[0].removeprefix("limits.")
        return f"Next: {command('limit', run, f'{name}=MORE', '--resume')}"
    if summary.reason == "brief":
        return f"Next: {command('brief', run, '--resume')}"
    if summary.reason == "paused" and summary.counts.get("failed"):
        return f"Next: {command('retry', run)}, or past what failed: {command('resume', run)}"
    wanted = summary.reason or "approval"
    first = next((one for one in pending if one.reason == wanted and not one.expired), None)
    if first is None and any(one.expired for one in pending):
        denied = any(one.expired and one.reason == "approval" for one in pending)
        what = "An approval has expired, which denies it" if denied else "A request has expired"
        return f"{what}. Next: {command('resume', run)}"
    return f"Next: {_answer(session, run, first) if first else command('resume', run)}"


def _past_refusal(session: Session, summary: RunView) -> str | None:
    """After a verdict or a loop's last round, a retry would only judge the same work again."""
    if summary.reason not in ("rejected", "exhausted", "verdict"):
        return None
    from piton.control.views.refusals import refusals

    run, command = summary.run, session.command
    for one in refusals(handle_of(session.project.find(run)).state()):
        again = command("revise", run, one.node, "WHAT TO CHANGE", "--resume")
        overrule = command("approve", run, one.node, "--reason", "WHY", "--resume")
        ways = [f"for one more round: {again}"] if one.revise_to else []
        if not (one.revise_to and one.may_overrule):
            ways.append(f"after you edit the files: {command('retry', run)}")
        ways += [f"to overrule the gate: {overrule}"] if one.may_overrule else []
        if len(ways) > 1:
            return f"Next, {', or '.join(ways)}"
    return None


def _retry_helps(summary: RunView) -> bool:
    """False if the fault is in `outputs`, or if a condition skipped the verify node."""
    counts = summary.counts
    if counts.get("failed") or counts.get("cancelled") or summary.reason == "cancelled":
        return True
    return summary.reason == "unproven" and not counts.get("skipped")


def request_lines(
    session: Session, run: str, request: Pending, *, brief: bool = False
) -> list[str]:
    """All that someone needs in order to answer. `brief` cuts long diffs and outputs short."""
    node, answer = plain(request.node), _answer(session, run, request)
    if request.expired:
        return [f"{node} was not answered by {moment(request.deadline or 0)}: it has expired."]
    if request.reason == "turn":
        where = [f"Request: {request.digest}", f"Write: {request.file}", f"Then: {answer}"]
        return [f"PAUSE {node}", request.text.rstrip(), "", *where]
    revise = session.command("revise", run, request.node, "WHAT TO CHANGE", "--resume")
    back = [f"  or send it back to {listed(request.revise_to)}: {revise}"]
    if request.reason == "approval":
        lines = [*approval_lines(request, brief=brief), f"  answer: {answer}, or `deny`"]
    else:
        other = ", or --redo" if request.reason in ("reconcile", "conflict") else ""
        lines = [*question_lines(request), f"  answer: {answer}{other}"]
    return lines + back if request.revise_to else lines


def question_lines(request: Pending) -> list[str]:
    """Any request but an approval or a turn."""
    text = "it waits for a signal" if request.reason == "signal" else request.text
    first = f"{plain(request.node)} ({request.reason}, request {request.digest}): {text}"
    return [first, *_section_lines(request, brief=False)]


def approval_lines(request: Pending, *, brief: bool = False) -> list[str]:
    first = f"{plain(request.node)} asks (request {request.digest}): {request.text}"
    return [first, *_section_lines(request, brief=brief)]


def _section_lines(request: Pending, *, brief: bool) -> list[str]:
    from piton.control.views.approval_text import sections

    lines = []
    for title, text, kind in sections(request):
        body = text.rstrip().split("\n")
        if not text:
            lines.append(f"  {title}")
        elif kind == "output":
            shown = first_line(text) if brief else text[:4000].replace("\n", "\n    ")
            lines.append(f"  {title}: {shown}")
        elif kind != "diff":
            lines += [f"  {title}:", *(f"    {line}" for line in body)]
        elif brief and len(body) > DIFF_LINES:
            lines += [f"  {title}:", *body[:DIFF_LINES], "… `piton next` shows the rest."]
        else:
            lines += [f"  {title}:", *body]
    return lines


def _answer(session: Session, run: str, request: Pending) -> str:
    from piton.control.views.pending import ANSWERS

    verb, *rest = ANSWERS[request.reason][0]
    if request.choices:
        rest = ["CHOICE"]
    elif request.reason in ("question", "verdict"):
        rest = ["YOUR ANSWER" if request.reason == "question" else "WHAT IT LACKS"]
    return session.command(verb, run, request.node, *rest, "--resume")
