"""The executors that a run's launches go to: this machine's, and the one that serves queues."""

from collections.abc import Mapping

from piton.errors import NotFound, did_you_mean
from piton.execution.local import LocalExecutor
from piton.execution.order import Executor, ExecutorFactory
from piton.folder import RunFolder
from piton.kernel.state import State

ENTRY_POINTS = "piton.executors"


class Executors:
    """Each is made when it is first needed."""

    def __init__(self, folder: RunFolder, state: State, environ: Mapping[str, str]) -> None:
        self._folder, self._state, self._environ = folder, state, environ
        self._made: dict[bool, Executor] = {}

    def serving(self, queue: str | None) -> Executor:
        remote = queue is not None
        if remote not in self._made:
            run = (self._folder, self._state.created.token, self._state.config)
            self._made[remote] = (
                named(self._state.config.executor)(*run)
                if remote
                else LocalExecutor(*run, self._environ)
            )
        return self._made[remote]

    def all(self) -> list[Executor]:
        return list(self._made.values())

    def close(self) -> None:
        while self._made:
            self._made.popitem()[1].close()


def require_installed(name: str) -> None:
    """Raise if the executor for queues cannot be used, without connecting to anything."""
    named(name)
    if name == "temporal":
        from piton.execution.temporal import require_extra

        require_extra()


def named(name: str) -> ExecutorFactory:
    from importlib.metadata import entry_points

    offered = entry_points(group=ENTRY_POINTS)
    if name not in offered.names:
        raise NotFound(
            f'there is no executor "{name}".{did_you_mean(name, offered.names)} '
            "Install the package that offers it, or correct `executor` in the config."
        )
    factory: ExecutorFactory = offered[name].load()
    return factory
