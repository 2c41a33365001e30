"""The verbs that read a run."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import click
import msgspec

from piton.cli.closing_lines import next_step, request_lines, summary_line
from piton.cli.common import Session, run_argument, verb
from piton.cli.text import duration, first_line, moment, plain, say, table
from piton.control.run import Run
from piton.control.views.display import cost, has_expired, progress, remarks, state_of, timer_text
from piton.control.views.run_reader import Entry
from piton.graph.expressions import as_text
from piton.kernel.views import NodeView, RunView

if TYPE_CHECKING:
    from piton.control.views.pending import Pending

NODES_SHOWN = 200


@verb()
@run_argument
@click.option("--all", "everything", is_flag=True, help="List every node, and its earlier rounds.")
def status(session: Session, run: str | None, everything: bool) -> None:
    """Show the state of a run and of each node."""
    found = session.project.find(run)
    if session.json and everything:
        session.emit(msgspec.structs.asdict(found.status()) | {"history": found.history()})
        return
    if session.json:
        session.emit(found.status_json())
        return
    summary = found.summary()
    total = sum(summary.counts.values())
    nodes = (
        found.nodes() if everything or total <= NODES_SHOWN else _active_or_failed(found, summary)
    )
    revision = f", revision {summary.revision}" if summary.revision > 1 else ""
    say(summary_line(summary) + revision)
    if summary.goal:
        say(first_line(summary.goal))
    say("", *table(map(_row, nodes)))
    if len(nodes) < total:
        say(f"{total - len(nodes):,} more nodes: {session.command('status', found.id, '--all')}")
    if everything and (history := found.history()):
        say("", "Replaced:", *table(map(_row, history)))
    say("", next_step(session, summary, _open(found) if summary.parked else []))


@verb()
@click.option("--name", help="Only the runs of this graph.")
@click.option("--caller", help="Only runs started by this caller, such as cli or an MCP client.")
@click.option("--state", help="Only the runs in this state, such as FAILED.")
@click.option(
    "-n", "--limit", type=click.IntRange(1), default=20, help="How many to list (default: 20)."
)
@click.option("--all", "everything", is_flag=True, help="List every run.")
def runs(session: Session, limit: int, everything: bool, **filters: str | None) -> None:
    """List runs, newest first."""
    found = session.project.runs(limit=None if everything else limit + 1, offset=0, **filters)
    shown = found if everything else found[:limit]
    if session.json:
        session.emit(shown)
        return
    if not shown:
        say("No runs." if any(filters.values()) else "No runs. `piton run FILE` starts one.")
        return
    rows = [("RUN", "STATE", "NODES", "STARTED", "COST", "CALLER")]
    for one in shown:
        if isinstance(one, RunView):
            ended, total = progress(one)
            state, done = state_of(one), f"{ended}/{total}"
            rows.append((one.run, state, done, moment(one.created_at), cost(one), one.caller))
        else:
            rows.append((one.run, one.state, "", moment(one.created_at), "", ""))
    say(*table(rows))
    if len(found) > len(shown):
        say("There are more. --all lists them.")


@verb()
@run_argument
def next_(session: Session, run: str | None) -> None:
    """List the approvals, turns and questions that a run waits for."""
    found = session.project.find(run, unended=True)
    waiting, summary = found.pending(expired=True), found.summary()
    pending = [request for request in waiting if not request.expired]
    if session.json:
        state = {"run": found.id, "state": summary.state, "reason": summary.reason}
        session.emit(
            state | {"pending": pending, "expired": [r.node for r in waiting if r.expired]}
        )
        return
    for request in waiting:
        say(*request_lines(session, found.id, request), "")
    for node in found.nodes("waiting", limit=NODES_SHOWN):
        if node.request and node.request.reason == "time":
            say(f"{plain(node.id)} waits {timer_text(node.request, node.deadline)}.")
    if not pending:
        say(f"Nothing is open. {summary_line(summary)}. {next_step(session, summary, waiting)}")


@verb()
@run_argument
@click.option(
    "--cursor",
    type=click.IntRange(0),
    default=0,
    help="Ignore events up to this cursor, which the last `wait` printed.",
)
@click.option(
    "--timeout", metavar="DURATION", help="Give up after this long, such as 90s, and exit 124."
)
def wait(session: Session, run: str | None, cursor: int, timeout: str | None) -> int:
    """Wait until a run ends or needs an answer, or a `notify` node ends."""
    from piton.control.graph_source import amount

    found = session.project.find(run, unended=True)
    wake = found.wait(cursor, None if timeout is None else amount("time", timeout))
    if session.json:
        session.emit(wake)
        return wake.exit_code
    lines = [f"{wake.why}: {summary_line(found.summary())}"]
    for label, mentions in (
        ("notify", wake.notified),
        ("open", wake.waiting),
        ("fail", wake.failed),
    ):
        for one in mentions:
            said = one.message or ("" if one.output is None else as_text(one.output))
            kind = one.failure or one.waits_for or one.status
            lines.append(f"[{label}] {plain(one.node)} ({kind}) {first_line(said)}".rstrip())
    say(*lines, f"cursor: {wake.cursor}")
    return wake.exit_code


@verb()
@run_argument
@click.option("--node", help="Only this node's events.")
@click.option(
    "--after",
    type=click.IntRange(0),
    default=0,
    metavar="SEQ",
    help="Only events after number SEQ.",
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing events while the run is running.")
def journal(session: Session, run: str | None, node: str | None, after: int, follow: bool) -> None:
    """Print a run's events: what happened, when, and who decided it."""
    found = session.project.find(run)
    if node is not None:
        found.logs(node)
    entries = found.follow(after) if follow else found.events(after)
    wanted = (e for e in entries if node is None or getattr(e.event, "node", None) == node)
    if session.json and not follow:
        session.emit([_flat(entry) for entry in wanted])
        return
    for entry in wanted:
        if session.json:
            session.emit(_flat(entry))
        else:
            say(_event_line(entry))


@verb()
@run_argument
@click.option(
    "--head",
    metavar="HASH",
    help="Also check that the journal holds this hash from an earlier report.",
)
@click.option(
    "--salvage", is_flag=True, help="Make a new run from the undamaged part of the journal."
)
def audit(session: Session, run: str | None, head: str | None, salvage: bool) -> int:
    """Check that a run's journal and evidence files are unaltered."""
    found = session.project.find(run)
    if salvage:
        made = found.salvage()
        if session.json:
            session.emit(made.status_json())
        else:
            say(
                f"Salvaged {made.summary().counts.get('passed', 0)} passed nodes into run "
                f"{made.id}. Any `once` node that has not passed is in doubt, and will ask. "
                f"Next: {session.command('resume', made.id)}"
            )
        return 0
    result = found.audit(head)
    if session.json:
        session.emit(result)
    else:
        faults = (*result.damaged, *result.changed)
        evidence = (
            f"{len(faults)} of {result.checked} differ" if faults else f"{result.checked} match"
        )
        say(
            *(f"[fail] {plain(fault)}" for fault in faults),
            f"Run {result.run}: the chain of {result.events:,} events is sound. "
            f"Files of evidence: {evidence}.",
            f"head: {result.head}",
        )
    return result.exit_code


def _active_or_failed(run: Run, summary: RunView) -> list[NodeView]:
    wanted = [status for status in summary.counts if status in ("running", "waiting", "failed")]
    return run.nodes(*wanted, limit=NODES_SHOWN) if wanted else []


def _open(run: Run) -> list[Pending]:
    """The open requests in brief. `Run.pending` has more, but must replay the journal."""
    from piton.control.views.pending import Pending

    asked = ((node.id, node.request) for node in run.nodes("waiting"))
    return [
        Pending(node, one.reason, one.text, expired=has_expired(one), choices=one.choices)
        for node, one in asked
        if one
    ]


def _row(node: NodeView) -> tuple[str, ...]:
    took = duration((node.ended_at or time.time()) - node.started_at) if node.started_at else ""
    notes = [f"round {node.round}"] if node.round > 1 else []
    if node.attempts > 1:
        notes.append(f"attempt {node.attempts}")
    if node.cost_usd:
        notes.append(f"${node.cost_usd:.2f}")
    return (f"  {node.id}", node.status, took, "; ".join(notes + remarks(node)))


def _flat(entry: Entry) -> dict[str, object]:
    return {"seq": entry.seq, "hash": entry.hash, **msgspec.to_builtins(entry.event)}


def _event_line(entry: Entry) -> str:
    fields = msgspec.to_builtins(entry.event)
    kind, at, node = fields.pop("event"), fields.pop("at", 0.0), fields.pop("node", None)
    facts = [
        f"{name}={first_line(as_text(value), 300)}"
        for name, value in fields.items()
        if name not in ("graph", "config", "token")
    ]
    if node:
        facts.insert(0, plain(str(node)))
    return " ".join([f"{entry.seq:>5}", moment(at), kind, *facts])
