"""`piton ui`."""

from piton.cli.common import Session, as_option, run_argument, verb
from piton.control.project import Project
from piton.errors import Refused, missing_extra


@verb()
@run_argument
@as_option
def ui(session: Session, run: str | None) -> int:
    """Watch and steer the project's runs in the terminal."""
    try:
        from piton.tui.app import Inspector
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] == "textual":
            raise missing_extra("tui") from None
        raise
    project = Project(runs_root=session.runs_root, by=session.by, channel="tui")
    chosen = project.find(run).id if run else None
    if not session.can_ask:
        raise Refused(
            "the inspector needs a terminal, and prints no JSON. "
            "`piton runs` and `piton status` give the same facts."
        )
    inspector = Inspector(project, chosen)
    inspector.run()
    return 70 if inspector.return_code else 0
