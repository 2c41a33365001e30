"""The one error of this package."""

from piton.errors import Unavailable
from piton.graph.results import Failure, FailureClass


class WorkspaceError(Unavailable):
    """Git, a worktree or the sandbox failed. `failure` is what the attempt then reports."""

    def __init__(self, message: str, kind: FailureClass = "start", tail: str = "") -> None:
        super().__init__(message)
        self.failure = Failure(kind, message, tail)
