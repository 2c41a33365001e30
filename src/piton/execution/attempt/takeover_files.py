"""The files through which `piton takeover` and the attempt that waits for it talk."""

from piton.folder import RunFolder
from piton.graph.model import Frozen


class Place(Frozen, frozen=True):
    """Where the person is to work."""

    root: str
    cwd: str
    # The variables that a worktree or a sandbox sets, such as a PATH with its own programs.
    env: dict[str, str]
    conversation: str | None


class Left(Frozen, frozen=True):
    """The person has left, and their work is to be judged."""

    answer: str
    used_agent: bool


class TakeoverFiles:
    def __init__(self, folder: RunFolder, launch: int) -> None:
        own = folder.attempt(launch)
        self.place = own / "takeover.json"
        self.left = own / "left.json"
        # Each side holds its lock while it lives, so the other sees it die.
        self.attempt_lock = own / "attempt.lock"
        self.person_lock = own / "person.lock"
