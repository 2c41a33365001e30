"""What a run adds on GitHub Actions: folded logs, annotations and the step's summary."""

import os
import sys

from piton.cli.closing_lines import root_failures, summary_line
from piton.cli.event_lines import EventLines
from piton.cli.text import say, warn
from piton.cli.workflow_commands import issue
from piton.control import report as reports
from piton.control.run import Run
from piton.control.running.drive import Progress, Watch
from piton.control.views import logs
from piton.control.views.run_reader import handle_of
from piton.folder import RunFolder, size_of
from piton.kernel import events as ev
from piton.kernel.views import RunView

LOG_BYTES = 1 << 20
# GitHub's limits for one step. It drops a larger summary whole.
ANNOTATIONS = 10
SUMMARY_BYTES = 1 << 20
_CUT = b"\n\nThe report is cut here. `piton report` prints all of it.\n"


def with_folded_logs(run: Run) -> Watch:
    """The progress lines, and each launch's log once it ends: groups cannot overlap as nodes do."""
    lines, folder = EventLines(), handle_of(run).folder

    def watch(events: list[ev.Event], progress: Progress) -> None:
        for event in events:
            if isinstance(event, ev.Finished) and event.task != "poll":
                _fold_log(folder, event)
            say(*lines.of([event], progress))

    return watch


def _fold_log(folder: RunFolder, event: ev.Finished) -> None:
    paths = list(filter(size_of, (folder.stdout(event.launch), folder.stderr(event.launch))))
    if not paths:
        return
    task = "" if event.task == "work" else f", {event.task}"
    issue(sys.stdout, "group", f"{event.node} (attempt {event.attempt}{task})")
    for path in paths:
        if size_of(path) > LOG_BYTES:
            say("… Only the last MiB is shown. `piton logs` prints all of it.")
        say(logs.read(path, -LOG_BYTES, LOG_BYTES).decode(errors="replace").removesuffix("\n"))
    issue(sys.stdout, "endgroup")


def publish(run: Run, summary: RunView) -> None:
    """Annotations go to stderr, so that stdout may hold JSON."""
    failed = root_failures(run)[:ANNOTATIONS]
    for node in failed:
        if failure := node.failure:
            said = f"{failure.message}\n{failure.tail}".strip()
            issue(sys.stderr, "error", said, title=f"{node.id} failed")
    if summary.parked:
        issue(sys.stderr, "notice", summary_line(summary), title=f"{summary.name} is waiting")
    elif summary.state == "FAILED" and not failed:
        issue(sys.stderr, "error", summary_line(summary), title=f"{summary.name} failed")
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        _append_summary(path, reports.markdown(reports.report(run)).encode() + b"\n")


def _append_summary(path: str, report: bytes) -> None:
    try:
        with open(path, "ab") as file:
            room = SUMMARY_BYTES - file.tell() - len(_CUT)
            if len(report) <= room:
                file.write(report)
            elif room > 0:
                file.write(report[:room].rpartition(b"\n")[0] + _CUT)
    except OSError as error:
        warn(f"cannot write the step's summary to {path}: {error.strerror}.")
