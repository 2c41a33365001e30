"""`piton report`."""

import click

from piton.cli.session import Session, run_argument, verb
from piton.control import report as reports
from piton.control.report.words import LANGUAGES


@verb()
@run_argument
@click.option(
    "--language", type=click.Choice(LANGUAGES), help="Default: `language` in the graph or config."
)
def report(session: Session, run: str | None, language: str | None) -> None:
    """Say what a run did, what that proves and what is left, as Markdown."""
    made = reports.report(session.project.find(run), language)
    if session.json:
        session.emit(made)
    else:
        print(reports.markdown(made), end="")
