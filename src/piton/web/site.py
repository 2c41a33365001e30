"""The project that is served."""

import functools
import threading
from pathlib import Path

from piton.control.project import Project
from piton.control.run import Run

CHANNEL = "web"
# How many runs keep their replayed journal between requests.
WARM = 8


class Site:
    def __init__(self, workspace: Path, runs_root: Path | None, by: str | None) -> None:
        self._runs_root, self._by = runs_root, by
        self._workspace = workspace
        self.project = self.acting(None)
        # Set when the server is told to stop, so that no long request holds it up.
        self.closing = threading.Event()
        self._warm = functools.lru_cache(WARM)(lambda run, _: self.project.find(run))

    def acting(self, by: str | None) -> Project:
        """The project, with decisions recorded as coming from `by`."""
        who = by or self._by
        return Project(self._workspace, runs_root=self._runs_root, by=who, channel=CHANNEL)

    def run(self, name: str) -> Run:
        """For reading. Its journal is replayed once, and from then on only caught up."""
        found = self.project.find(name)
        # A run may be removed, and another made with its id.
        return self._warm(found.id, found.summary().created_at)
