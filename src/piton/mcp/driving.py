"""The tools that start a run or decide something about it, made from `control/verbs/`."""

from typing import Any

import msgspec

from piton.control import verbs
from piton.control.project import Project
from piton.control.servers import StartGraph, decide
from piton.mcp.run_status import WAIT, StatusReply, Wait, start_and_reply, status_reply
from piton.mcp.tools import ADDS, RUNS, RunName, Tools

TOOLS = Tools()

# The tool `brief` drafts one.
_RENAMED = {"brief": "brief_give"}


@TOOLS.add(RUNS, request=StartGraph)
def run(project: Project, *, wait: Wait = WAIT, **arguments: Any) -> StatusReply:
    return start_and_reply(*StartGraph(**arguments).apply(project), wait)


def _offer(name: str) -> None:
    kind = verbs.named(name)

    def tool(
        project: Project, *, run: RunName = None, wait: Wait = WAIT, **given: Any
    ) -> StatusReply:
        verb, found = kind(**given), project.find(run, unended=kind.unended)
        outcome = decide(verb, found)
        if verb.wants_runner:
            return start_and_reply(found, outcome, wait)
        if given.get("dry_run"):
            said = "This was a dry run: nothing has changed."
            outcome = outcome._replace(warnings=(*outcome.warnings, said))
        return status_reply(project.find(outcome.created or found.id), outcome)

    tool.__name__, tool.__doc__ = _RENAMED.get(name, name), kind.__doc__
    # A model passes on the user's yes, so it must say which request the user was shown.
    required = [("digest", verbs.Digest)] if name == "approve" else []
    request = msgspec.defstruct(name, required, bases=(kind,), kw_only=True)
    TOOLS.add(RUNS if kind.continues else ADDS, grants=kind.person_only, request=request)(tool)


for _name in verbs.names():
    _offer(_name)
