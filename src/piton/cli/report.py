"""`piton report`."""

import click

from piton.cli.common import Session, run_argument, verb
from piton.control import report as reports
from piton.control.report.translations import LANGUAGES


@verb()
@run_argument
@click.option(
    "--language", type=click.Choice(LANGUAGES), help="Default: `language` in the graph or config."
)
@click.option("--html", is_flag=True, help="Print one HTML file, with the graph and the timeline.")
def report(session: Session, run: str | None, language: str | None, html: bool) -> None:
    """Print a report of what a run did and checked, as Markdown."""
    if html and session.json:
        raise click.UsageError("choose one of --html and --json.")
    if html:
        from piton.web.report import html as page

        click.echo(page(session.project.find(run), language).encode(), nl=False)
        return
    made = reports.report(session.project.find(run), language)
    if session.json:
        session.emit(made)
    else:
        print(reports.markdown(made), end="")
