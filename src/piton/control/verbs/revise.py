"""`piton revise`."""

from typing import Annotated

import msgspec
from msgspec import Meta

from piton.control.store.handles import RunHandle
from piton.control.store.identity import checked, masked
from piton.control.verbs import Digest, Name, Outcome, Text, Verb, flag
from piton.control.views.refusals import refusals
from piton.errors import Refused
from piton.kernel import commands as cmd
from piton.kernel.events import Retired
from piton.kernel.state import State


class LineComment(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A comment on one line of a file."""

    file: Name
    line: Annotated[int, Meta(ge=1, le=2**31)]
    text: Text
    removed: Annotated[
        bool, Meta(description="The work removed this line, so `line` counts in the old file.")
    ] = False

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}"
        if self.removed:
            where += " (a line that was removed; the number is from the old file)"
        return f"{where}: {self.text.strip()}"


class Revise(Verb, frozen=True):
    """Send work back to its agents with a comment, in place of a yes or a no.

    It answers an open approval, or a gate that refused the work, or opens a complete run again.
    The checks and gates in between run again. Only a person may revise.
    """

    person_only = True

    comment: Text = ""
    node: Annotated[
        Name | None, Meta(description="The approval or gate, if more than one could be meant.")
    ] = None
    to: Annotated[
        tuple[Name, ...], flag("Send it to this agent or turn (default: the nearest).", "NODE")
    ] = ()
    lines: tuple[LineComment, ...] = ()
    digest: Digest | None = None
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        comment = checked(self).whole_comment()
        with run.journal() as journal:
            state, by = journal.state, run.author(journal, self.reason, grants=True)
            node = self.node or _only_refusal(state)
            command = cmd.Revise(masked(state, comment), node, self.to, self.digest, by=by)
            events = run.commit(journal, [checked(command)])
        sent = next(one for one in events if isinstance(one, Retired) and one.why == "revise")
        return Outcome(f"Sent the work back to {', '.join(sent.targets)}")

    def whole_comment(self) -> str:
        """The comment, and below it each comment on a line as `FILE:LINE: TEXT`."""
        if empty := next((one for one in self.lines if not one.text.strip()), None):
            raise Refused(
                f"the comment on {empty.file}:{empty.line} is empty. Say what should change."
            )
        return "\n".join([self.comment.strip(), *map(str, self.lines)]).strip()


def _only_refusal(state: State) -> str | None:
    """The gate or spent loop on which the run has ended, if there is just one."""
    found = refusals(state) if state.ended else []
    return found[0].node if len(found) == 1 else None
