"""`piton library` and `piton trust`."""

from itertools import groupby

import click
from msgspec import UNSET

from piton.cli.common import Session, verb
from piton.cli.text import first_line, listed, plain, say, table
from piton.control.library import catalog
from piton.control.library import sync as syncing
from piton.control.library import trust as trusting


@verb("list")
@click.option("--all", "parts", is_flag=True, help="Include the parts that other graphs share.")
def list_(session: Session, parts: bool) -> None:
    """List the graphs that can be run by name."""
    entries = catalog.list_graphs(session.project.workspace, parts=parts)
    if session.json:
        session.emit(entries)
        return
    for (scope, group), group_entries in groupby(entries, lambda entry: (entry.scope, entry.group)):
        rows = table((entry.name, _about(entry)) for entry in group_entries)
        say(f"{scope} {group}".strip(), *(f"  {row}" for row in rows), "")
    say("See one with `piton library show NAME`, and run it with `piton run NAME -i INPUT=VALUE`.")


@verb()
@click.argument("name")
def show(session: Session, name: str) -> None:
    """Print a library graph, with its path and how to run it."""
    shown = catalog.show_graph(session.project.workspace, name)
    if session.json:
        session.emit(shown)
        return
    entry = shown.entry
    facts = [f"{entry.name} ({entry.scope}): {entry.path}", entry.problem or _usage(entry)]
    say(*(f"# {plain(fact)}" for fact in facts), shown.text.rstrip())


@verb()
@click.argument("graph", metavar="FILE_OR_NAME")
@click.argument("name", required=False)
@click.option(
    "--as", "called", metavar="NAME", help="The name to save it under (default: the file's)."
)
@click.option("--user", is_flag=True, help="Save it for all your projects, not only this one.")
@click.option("--force", is_flag=True, help="Replace a graph of that name.")
def save(
    session: Session, graph: str, name: str | None, called: str | None, user: bool, force: bool
) -> None:
    """Check a graph and copy it into the library."""
    workspace = session.project.workspace
    entry = catalog.save_graph(workspace, graph, called or name, user=user, force=force)
    session.show(
        entry, f"Saved {plain(entry.path)}{_shadows(entry)}.", f"Run it: {plain(_usage(entry))}"
    )


@verb()
@click.argument("url", required=False)
@click.option("--name", metavar="NAME", help="What to call it (default: the repository's name).")
@click.option("--ref", metavar="REF", help="The branch or tag to follow.")
@click.option("--remove", metavar="NAME", help="Remove the graphs that were synced under NAME.")
def sync(
    session: Session, url: str | None, name: str | None, ref: str | None, remove: str | None
) -> None:
    """Fetch graphs from a git URL, or update those fetched before.

    They can run any command, so sync only from a repository that you trust.
    """
    if remove and (url or name or ref):
        raise click.UsageError("--remove goes alone.")
    if remove:
        syncing.unsync(remove)
    collections = [] if remove else syncing.sync(url, name=name, ref=ref)
    if session.json:
        session.emit(collections)
        return
    for one in collections:
        say(f"Synced {one.name} at {one.commit[:12]}: {listed(one.graphs, 30)}")
        if one.shadows:
            say(f"These now stand in for built-in graphs: {listed(one.shadows, 30)}")
    if remove:
        say(f"Removed {remove}.")


@verb(cls=click.Group, commands=[list_, show, save, sync], invoke_without_command=True)
def library(session: Session) -> None:
    """List, show, save and sync the graphs that run by name."""
    context = click.get_current_context()
    if context.invoked_subcommand is None:
        context.invoke(list_, json=session.json)


@verb()
@click.option("--check", is_flag=True, help="Change nothing; exit 1 if a file is not trusted.")
@click.option("--revoke", is_flag=True, help="Stop trusting these files.")
def trust(session: Session, check: bool, revoke: bool) -> int:
    """Allow this project's config and library graphs to be used.

    They can run any command, so read them first. A file that changes must be trusted again.
    """
    act = trusting.trust_status if check else trusting.distrust if revoke else trusting.trust
    found = act(session.project.workspace)
    rows = [("trusted", name) for name in found.trusted]
    rows += [("not trusted", name) for name in found.untrusted]
    session.show(
        found, *table(rows) or ["This workspace has no config or graphs of its own to trust."]
    )
    return int(check and bool(found.untrusted))


def _about(entry: catalog.Entry) -> str:
    about = f"invalid: {entry.problem}" if entry.problem else entry.goal
    return first_line(about, 160) + _shadows(entry)


def _shadows(entry: catalog.Entry) -> str:
    return f" (in place of the {entry.shadows[0]} one)" if entry.shadows else ""


def _usage(entry: catalog.Entry) -> str:
    inputs = (
        f"-i {name}=..." if spec.default is UNSET else f"[-i {name}=...]"
        for name, spec in entry.inputs.items()
    )
    return " ".join(["piton run", entry.name, *inputs])
