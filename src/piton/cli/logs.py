"""`piton logs`."""

import codecs
import sys
import time

import click

from piton.cli.common import Session, verb, words_argument
from piton.cli.text import plain
from piton.control.run import Run
from piton.control.views import logs as files
from piton.control.views.logs import Log
from piton.control.views.run_reader import handle_of
from piton.folder import size_of

# Logs grow without a journal commit, so no notification comes and --follow has to poll.
FOLLOW_SECONDS = 0.1
JSON_BYTES = 1 << 20


@verb()
@words_argument("[RUN] [NODE]")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the nodes have ended.")
@click.option("-n", "--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines.")
@click.option("--prompt", is_flag=True, help="Print what the agent was asked instead.")
@click.option("--raw", is_flag=True, help="Print the exact bytes, terminal escapes included.")
def logs(
    session: Session,
    words: tuple[str, ...],
    follow: bool,
    tail: int | None,
    prompt: bool,
    raw: bool,
) -> None:
    """Print nodes' stdout and stderr, earlier attempts included."""
    run, nodes = session.run_and_nodes(words)
    if len(nodes) > 1:
        raise click.UsageError("expected [RUN] [NODE].")
    node = nodes[0] if nodes else None
    if session.json and not follow:
        session.emit([_as_json(log, tail, prompt) for log in run.logs(node)])
        return
    printer = _Printer(session, tail, prompt, raw)
    launches = run.logs(node)
    printer.show_headings = node is None or len(launches) > 1
    while True:
        going = follow and _is_going(run, node)
        seen = launches[-1].launch if launches else 0
        launches += run.logs(node, seen) if follow else []
        printer.show_headings |= len(launches) > 1
        running = {n.launches[-1] for n in run.nodes("running") if n.launches} if going else set()
        for log in launches:
            printer.catch_up(log, last=log.launch not in running)
        if not going:
            return
        time.sleep(FOLLOW_SECONDS)


def _is_going(run: Run, node: str | None) -> bool:
    if node is not None and run.node(node).ended_at:
        return False
    return run.live or handle_of(run).has_keeper


def _streams(log: Log, prompt: bool) -> dict[str, str]:
    return {"prompt": log.prompt} if prompt else {"stdout": log.stdout, "stderr": log.stderr}


def _as_json(log: Log, tail: int | None, prompt: bool) -> dict[str, object]:
    """At most the last MiB of each stream, with the file that holds all of it."""
    entry: dict[str, object] = {"node": log.node, "launch": log.launch, "attempt": log.attempt}
    for name, path in _streams(log, prompt).items():
        start = 0 if tail is None else files.offset_of_last(path, tail)
        data = files.read(path, max(start, size_of(path) - JSON_BYTES), JSON_BYTES)
        entry |= {name: data.decode(errors="replace"), f"{name}_file": path}
    return entry


class _Printer:
    def __init__(self, session: Session, tail: int | None, prompt: bool, raw: bool) -> None:
        self.show_headings = False
        self._session, self._tail, self._prompt, self._raw = session, tail, prompt, raw
        self._places: dict[str, tuple[int, codecs.IncrementalDecoder]] = {}
        self._finished: set[int] = set()
        self._last_launch: int | None = None
        self._mid_line = False

    def catch_up(self, log: Log, *, last: bool) -> None:
        if log.launch in self._finished:
            return
        for stream, path in _streams(log, self._prompt).items():
            offset, decoder = self._places.get(path) or (
                0 if self._tail is None else files.offset_of_last(path, self._tail),
                codecs.getincrementaldecoder("utf-8")("replace"),
            )
            while data := files.read(path, offset, 1 << 20):
                offset += len(data)
                self._print(log, stream, data, decoder)
            if not last:
                self._places[path] = (offset, decoder)
        if last:
            self._finished.add(log.launch)

    def _print(
        self, log: Log, stream: str, data: bytes, decoder: codecs.IncrementalDecoder
    ) -> None:
        if self._session.json:
            text = decoder.decode(data)
            self._session.emit({"node": log.node, "launch": log.launch, stream: text})
            return
        if self.show_headings and self._last_launch != log.launch:
            take = f", take {log.take}" if log.take > 1 else ""
            task = f", {log.task}" if log.task != "work" else ""
            if self._mid_line:
                print()
            print(f"==> {plain(log.node)} (attempt {log.attempt}{take}{task}) <==")
        self._last_launch, self._mid_line = log.launch, not data.endswith(b"\n")
        sys.stdout.flush()
        sys.stdout.buffer.write(
            data if self._raw else plain(decoder.decode(data), lines=True).encode()
        )
        sys.stdout.buffer.flush()
