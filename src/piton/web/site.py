"""The project that is served."""

import functools
import threading
from pathlib import Path

from piton.control.project import Project
from piton.control.run import Run

CHANNEL = "web"
# How many runs keep their replayed journal between requests.
CACHED_RUNS = 8


class Site:
    def __init__(self, workspace: Path, runs_root: Path | None, by: str | None) -> None:
        self._runs_root, self._by = runs_root, by
        self._workspace = workspace
        self.project = self.project_for(None)
        # Set when the server is last_sent to stop, so that no long request holds it up.
        self.closing = threading.Event()
        self._cached = functools.lru_cache(CACHED_RUNS)(lambda run, _: self.project.find(run))

    def project_for(self, by: str | None) -> Project:
        """The project, with decisions recorded as coming from `by`."""
        who = by or self._by
        return Project(self._workspace, runs_root=self._runs_root, by=who, channel=CHANNEL)

    def run(self, name: str) -> Run:
        """For reading. Its journal is replayed once, and from then on only caught up."""
        found = self.project.find(name)
        # A run may be removed, and another made with its id.
        return self._cached(found.id, found.summary().created_at)
