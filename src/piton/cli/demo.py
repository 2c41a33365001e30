"""`piton demo`."""

from pathlib import Path
from typing import Any

from piton.cli.common import Session, verb
from piton.cli.driving import drive, driving_options
from piton.cli.text import say
from piton.control import graph_source
from piton.control.project import start_run
from piton.control.running.start import Start

DEMO = Path(__file__).parent.parent / "library" / "demo.yaml"


@verb()
@driving_options
def demo(session: Session, **flags: Any) -> int:
    """Run a small real graph: parallel work, a retry, a loop and a join."""
    if not (session.json or flags["quiet"]):
        say(f"[run] The graph is {DEMO}. Copy it to begin one of your own.")
    source = graph_source.read(DEMO, session.project.workspace)
    return drive(session, *start_run(session.project, source, Start(fresh=True)), **flags)
