"""`piton worker`."""

from contextlib import suppress
from pathlib import Path

import click

from piton.cli.common import Session, verb
from piton.cli.text import plain
from piton.control.worker import WorkerEvent, work


@verb()
@click.option("--queue", required=True, metavar="NAME", help="The queue to serve.")
@click.option(
    "--slots",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="How many attempts may run at once (default: the number of cores).",
)
def worker(session: Session, queue: str, slots: int | None) -> None:
    """Be a remote worker: run the nodes that are sent to a queue.

    Whoever can reach the queue can run commands here. The server is the one at TEMPORAL_ADDRESS.
    Attempts work under --runs-root, by default in the temporary folder. SIGTERM or Ctrl-C lets
    them finish, and a second signal kills them.
    """

    def show(event: WorkerEvent) -> None:
        # The attempts matter more than a reader that has gone.
        with suppress(OSError):
            session.show(event, f"[{event.event}] {plain(event.text)}")

    work(Path.cwd(), queue, slots=slots, runs_root=session.runs_root, on_event=show)
