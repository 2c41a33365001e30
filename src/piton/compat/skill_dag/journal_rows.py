"""A journal's run and nodes in the words of Skill DAG's tables."""

import errno
import os
from datetime import UTC, datetime
from pathlib import Path

from piton.compat.skill_dag.reader import DEFAULT_TIMEOUT
from piton.compat.skill_dag.records import Row, Run, Step
from piton.execution.commands import exit_message
from piton.execution.outputs import tail
from piton.folder import RunFolder
from piton.journal.reader import reading
from piton.kernel.views import NodeView
from piton.runner.lock import is_held

OUTPUT_CHARS = 256 << 10
_SIGNALLED = 128


def head(folder: RunFolder, number: int) -> Run:
    live = is_held(folder.lock)
    with reading(folder) as reader:
        summary = reader.summary()
    began = _time(summary.created_at)
    if live and not summary.ended:
        return Run(number, began, None, "running")
    failed = summary.ended and summary.counts.get("failed")
    status = "ok" if summary.state == "COMPLETE" else "failed" if failed else "interrupted"
    return Run(number, began, _time(summary.updated_at), status)


def started(folder: RunFolder) -> list[tuple[NodeView, str]]:
    """Each node that started, in the order of the graph, with its status."""
    unfinished = "running" if is_held(folder.lock) else "interrupted"
    words = {"passed": "ok", "failed": "failed", "running": unfinished}
    with reading(folder) as reader:
        return [(v, words.get(v.status, "interrupted")) for v in reader.nodes() if v.launches]


def row(folder: RunFolder, view: NodeView, status: str, step: Step, run: Run) -> Row:
    launch, failure, code = view.launches[-1], view.failure, view.exit_code
    output, cut = _printed(folder.stdout(launch), folder.stderr(launch))
    if status == "failed" and failure:
        if code and code > _SIGNALLED and failure.message == exit_message(_SIGNALLED - code):
            code = _SIGNALLED - code
        if failure.kind != "exit":
            if output and not output.endswith("\n"):
                output += "\n"
            output += _cause(view, step)
        elif cut:
            # The error is at the end, which the limit has cut off.
            output += f"\n{tail(folder.stdout(launch), folder.stderr(launch))}"
    ended = _time(view.ended_at) if view.ended_at else run.finished_at
    began = _time(view.started_at) if view.started_at else None
    return Row(step.name, status, code, output, began, None if status == "running" else ended)


def _printed(*logs: Path) -> tuple[str, bool]:
    """The logs one after the other, up to the limit, and whether they go on past it."""
    text, total = "", 0
    for log in filter(Path.exists, logs):
        with log.open(encoding="utf-8", errors="replace") as file:
            while chunk := file.read(1 << 20):
                text += chunk[: OUTPUT_CHARS - len(text)]
                total += len(chunk)
    if total <= OUTPUT_CHARS:
        return text, False
    return f"{text}\n[truncated: showing first {OUTPUT_CHARS} of {total} chars]", True


def _cause(view: NodeView, step: Step) -> str:
    """Why a node has no exit code, in `skillflow`'s words where it has some."""
    assert view.failure
    message = view.failure.message
    if view.failure.kind == "timeout":
        return f"Command '{step.cmd}' timed out after {step.timeout_s or DEFAULT_TIMEOUT} seconds"
    if step.cwd:
        for number in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
            if os.strerror(number) in message:
                return str(OSError(number, os.strerror(number), step.cwd))
    return message


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
