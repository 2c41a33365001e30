"""What people have allowed to run. Each grant holds a digest, so an edit to the node voids it."""

from piton.kernel.events import Action, Request
from piton.kernel.state.instance import Instance


class Grants:
    def __init__(self) -> None:
        # From `--allow`: node path -> the digest of the definition that may run unasked.
        self.allowed: dict[str, str] = {}
        # Node paths that an amendment made harmless. They still need approval.
        self.guarded: set[str] = set()
        # Address -> the instance whose request was approved, and the digest of the action in it.
        # That is the node itself, or an `approve` node that `covers` it.
        self._approved: dict[str, dict[Instance, str]] = {}

    def note_approval(self, instance: Instance, request: Request) -> None:
        for action in request.actions:
            self._approved.setdefault(action.node, {})[instance] = action.digest

    def is_approved(self, action: Action) -> bool:
        approvals = self._approved.get(action.node, {}).items()
        return any(digest == action.digest and not one.retired for one, digest in approvals)

    def void_approvals(self) -> None:
        self._approved.clear()
