"""Driving a descriptor's run with omc's progress lines, and its questions on standard input."""

from __future__ import annotations

import os
import select
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, TextIO

from piton.cli import driving
from piton.cli.closing_lines import TAIL_LINES, next_step
from piton.cli.common import Session
from piton.cli.opening_lines import say_who_pays
from piton.cli.text import first_line, plain, say, warn
from piton.compat.omc.edges_to_needs import HELPER
from piton.control.run import Run
from piton.control.running import billing
from piton.control.running.drive import Drive
from piton.control.verbs import Outcome
from piton.control.views.run_reader import handle_of, has_ended
from piton.errors import RunBusy
from piton.graph.model import Graph
from piton.kernel import events as ev

if TYPE_CHECKING:
    from piton.control.running.prompting import Ask
    from piton.control.views.pending import Pending

ANSWERS = {"y": True, "yes": True, "n": False, "no": False}
POLL_SECONDS = 0.1


def drive(
    session: Session,
    run: Run,
    outcome: Outcome,
    *,
    detach: bool = False,
    wait: bool = False,
    quiet: bool = False,
    ask: Ask | None = None,
) -> int:
    """As `driving.drive`. Approvals are read from standard input, unless it is told to wait."""
    if detach or (outcome.has_work and run.live):
        return driving.drive(session, run, outcome, detach=detach, wait=wait, quiet=quiet)
    if run.live:
        raise RunBusy.of(run.id)
    graph, past = run.graph(), [entry.event for entry in run.events(after=1)]
    progress, silent = _ProgressLines(graph), quiet or session.json
    progress.of(past)
    epoch = 1 + sum(isinstance(event, ev.Resumed | ev.Imported) for event in past)
    for warning in outcome.warnings:
        warn(warning)
    if not silent:
        say(
            f"[run] {run.id} — {graph.goal}",
            f"[replay] {progress.records} record(s) @ epoch {epoch}",
        )
    # Standard output keeps to omc's own lines.
    with redirect_stdout(sys.stderr):
        say_who_pays([] if has_ended(run) else billing.of_run(run), silent=silent)
    if ask is None and not wait:
        ask = _Prompter(sys.stderr if session.json else sys.stdout).ask

    def watch(events: Iterable[ev.Event], _: object) -> None:
        # Silent or not, the records have to be counted.
        lines = progress.of(events)
        if not silent:
            say(*lines)

    driver = Drive(handle_of(run), wait, watch, ask)
    driver.run()
    code = driving.close(session, run) if session.json else _close(session, run, progress.records)
    return driving.INTERRUPTED if driver.interrupted and not has_ended(run) else code


class _ProgressLines:
    """Events as omc's lines. `records` counts those that omc would have journalled."""

    def __init__(self, graph: Graph) -> None:
        self.records = 0
        self._kinds = {n.id: n.kind for n in graph.nodes if not n.id.startswith(HELPER)}
        # Nodes whose latest attempt has had its [fail].
        self._failed: set[str] = set()

    def of(self, events: Iterable[ev.Event]) -> list[str]:
        lines = []
        for event in events:
            if not isinstance(event, ev.NodeEvent) or event.node not in self._kinds:
                continue
            if isinstance(event, ev.Started) and event.task in ("work", "open"):
                self._failed.discard(event.node)
                lines.append(f"[node] {event.node} attempt #{event.attempt} started")
            elif tag := self._outcome(event):
                self.records += 1
                lines.append(f"[{tag}] {event.node}")
        return lines

    def _outcome(self, event: ev.NodeEvent) -> str | None:
        kind = self._kinds[event.node]
        match event:
            case ev.Answered():
                return "approved" if event.approved else "denied"
            case ev.Finished() if event.result.failure and event.result.failure.kind != "quota":
                self._failed.add(event.node)
                return "fail"
            case ev.Ended(status="passed") if kind != "approve":
                return "join" if kind == "join" else "ok"
            case ev.Ended(status="failed") if kind != "approve" and event.node not in self._failed:
                return "fail"
        return None


class _Prompter:
    """An unclear answer is asked for once more. A second one denies, as the end of input does."""

    def __init__(self, screen: TextIO) -> None:
        self._screen = screen
        self._unread = b""
        self._ended = sys.stdin is None

    def ask(self, question: Pending, withdrawn: threading.Event) -> bool | None:
        opening = f"\n[approval] {question.node}: {plain(question.text, lines=True)}\n"
        for before in (opening, ""):
            print(f"{before}Approve? [y/n] ", end="", file=self._screen, flush=True)
            line = self._line(withdrawn)
            if line is None:
                return None if withdrawn.is_set() else False
            if line in ANSWERS:
                return ANSWERS[line]
        return False

    def _line(self, withdrawn: threading.Event) -> str | None:
        while b"\n" not in self._unread and not self._ended:
            if withdrawn.is_set():
                return None
            try:
                if select.select([0], [], [], POLL_SECONDS)[0]:
                    self._unread += (read := os.read(0, 4096))
                    self._ended = not read
            except OSError:
                self._ended = True
        line, end, self._unread = self._unread.partition(b"\n")
        return line.decode("utf-8-sig", "replace").strip().lower() if line or end else None


def _close(session: Session, run: Run, records: int) -> int:
    summary = run.summary()
    if summary.state == "COMPLETE":
        say(f"[done] succeeded — graph succeeded ({records} committed transitions)")
        return 0
    if summary.state == "FAILED":
        say("[done] failed — no schedulable activations")
    else:
        say(f"[done] {summary.state.lower()} — {first_line(summary.detail) or 'it can go on'}")
    # omc's lines give no cause, and scripts parse them. So the cause goes to the other stream.
    lines = [*_causes(run), next_step(session, summary, run.pending())]
    print(plain("\n".join(lines), lines=True), file=sys.stderr)
    return summary.exit_code


def _causes(run: Run) -> Iterator[str]:
    for node in run.nodes("failed"):
        if failure := node.failure:
            yield f"{node.id} failed ({failure.kind}): {failure.message}"
            yield from (f"  {line}" for line in failure.tail.splitlines()[-TAIL_LINES:])
