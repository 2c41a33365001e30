"""`piton report`: what a run did, what that proves, and what is left to do.

`report` gathers one `Report`. `sections` lays it out for people, and `markdown` draws that.
"""

from piton.control.report.build import build
from piton.control.report.markdown import markdown
from piton.control.report.model import Report
from piton.control.report.sections import sections
from piton.control.views.run_reader import RunReader, handle_of
from piton.journal.reader import reading

__all__ = ["Report", "markdown", "reading", "report", "sections"]


def report(run: RunReader, language: str | None = None) -> Report:
    """In `language`, else in that of the run's graph or config."""
    live = run.live
    with handle_of(run).journal() as journal:
        # A live run moves on, so its events are read only as far as they were replayed.
        events = [entry.event for entry in run.events(limit=journal.seq)]
        return build(journal, events, live=live or run.live, language=language)
