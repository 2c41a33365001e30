"""The executor for this machine: a client of the run's keeper."""

import hashlib
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from piton.errors import PitonError, Unavailable
from piton.execution import environment, outputs
from piton.execution.attempt.launch_files import read_record, record_path, write_record
from piton.execution.checked_command import checked_result, keeper_checks
from piton.execution.commands import arguments
from piton.execution.connect import connect, last_error, lock_file, unwritable
from piton.execution.exit_status import result_of
from piton.execution.keeper.wire import Link
from piton.execution.order import Order, is_plain_command
from piton.folder import RunFolder, private_folder
from piton.graph.config import Config
from piton.graph.results import Failure, Result, failed

if TYPE_CHECKING:
    from piton.execution.keeper.launch import Spawn

# How many keepers in a row may die before sending any message. Then the runner gives up.
MAX_KEEPER_DEATHS = 5
_UNREACHABLE = (
    "a node that was started outside this sandbox may still be running, and cannot be ended from "
    "inside it. So that it never runs twice at once, run the same command outside the sandbox."
)


class SharedEnv(NamedTuple):
    """The inherited variables and secrets. They are sent to the keeper only when they change."""

    variables: dict[bytes, bytes]
    secrets: list[str]


class Pending(NamedTuple):
    """A launch with no result yet, and what a replacement keeper would need to start it."""

    plain: bool
    order: Order | None = None
    shared: SharedEnv | None = None
    spawn: "Spawn | None" = None


class LocalExecutor:
    """See `order.Executor`. Children inherit from `environ`, by default this process's own."""

    def __init__(
        self,
        folder: RunFolder,
        token: str,
        config: Config,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self._folder = folder
        self._token = token
        self._environ = dict(os.environ if environ is None else environ)
        self._root = str(folder.path.absolute())
        # Path templates, with {} for the launch number: `pathlib` is too slow for each launch.
        self._stdout, self._stderr, self._json, self._result = (
            str(path.relative_to(folder.path)).replace("0", "{}")
            for path in (
                folder.stdout(0),
                folder.stderr(0),
                outputs.output_file(folder, 0),
                record_path(folder, 0, Result),
            )
        )
        self._link: Link | None = None
        self._deaths = 0
        self._pending: dict[int, Pending] = {}
        self._stopped: dict[int, bool] = {}
        self._ended: list[tuple[int, Result]] = []
        self._shared_envs: dict[object, SharedEnv] = {}
        self._last_shared: SharedEnv | None = None

    def start(self, order: Order) -> None:
        if order.launch in self._pending:
            return
        link = self._connected()
        try:
            pending = self._prepare(order)
        except OSError as error:
            raise unwritable(self._folder, error.strerror) from None
        except (PitonError, ValueError) as error:
            self._ended.append((order.launch, failed("start", str(error))))
            link.send("ping")  # The answer makes `fileno` readable.
        else:
            self._pending[order.launch] = pending
            self._send_launch(link, order.launch, pending)

    def attach(self, launch: int) -> None:
        if launch not in self._pending:
            link = self._connected()
            plain = not record_path(self._folder, launch, Order).exists()
            self._pending[launch] = Pending(plain)
            self._send_launch(link, launch, self._pending[launch])

    def stop(self, launch: int, *, force: bool = False) -> None:
        if launch in self._pending:
            self._stopped[launch] = force or self._stopped.get(launch, False)
            self._connected().send("stop", launch, force)

    def fileno(self) -> int:
        return self._connected().incoming

    def results(self) -> list[tuple[int, Result]]:
        link = self._connected()
        problem = None
        for kind, *content in link.receive():
            self._deaths = 0
            try:
                if kind == "ended":
                    self._record_end(*content)
                elif kind == "waiting":
                    self._note_wait(*content)
                elif kind == "unavailable":
                    problem = unwritable(self._folder, *content)
                elif kind == "unreachable":
                    problem = Unavailable(_UNREACHABLE)
            except OSError as error:
                problem = unwritable(self._folder, error.strerror)
        # Raising loses no result: the next runner reads them from the receipts.
        if problem:
            raise problem
        if not link.open:
            self._replace_keeper()
        ended, self._ended = self._ended, []
        return ended

    def close(self) -> None:
        link, self._link, self._last_shared = self._link, None, None
        if link:
            link.close()

    def _connected(self) -> Link:
        if self._link is None:
            self._link = connect(self._folder, self._token)
        return self._link

    def _replace_keeper(self) -> None:
        """Tell a new keeper of every open launch. Its receipts say which it must not start."""
        self.close()
        self._deaths += 1
        if self._deaths > MAX_KEEPER_DEATHS:
            reason = last_error(self._folder) or "it gave no reason, so something may be killing it"
            raise Unavailable(
                f"the run's keeper died {self._deaths} times in a row: {reason} "
                f"(see {lock_file(self._folder)}). Run the same command again to resume."
            )
        link = self._connected()
        for launch, pending in self._pending.items():
            self._send_launch(link, launch, pending)
        for launch, force in self._stopped.items():
            link.send("stop", launch, force)
        link.send("ping")

    def _send_launch(self, link: Link, launch: int, pending: Pending) -> None:
        if pending.shared is None or launch in self._stopped:
            link.send("attach", launch, None if pending.plain else self._result.format(launch))
            return
        if pending.shared is not self._last_shared:
            link.send("share", *pending.shared)
            self._last_shared = pending.shared
        link.send("start", launch, pending.spawn)

    def _prepare(self, order: Order) -> Pending:
        """Raises ValueError, with a message for the user, if no process could be started."""
        node, launch, plain = order.node, order.launch, is_plain_command(order)
        missing = environment.missing_secrets(order, self._environ)
        if missing and order.purpose != "merge":
            raise ValueError(missing)
        checks = keeper_checks(order) if node.check and self._connected().is_own else []
        if not plain:
            write_record(self._folder, launch, order)
        in_child = not (plain or checks)
        if not in_child:
            argv, env = arguments(node.body, node.shell), order.env
            cwd = os.path.join(order.workspace, node.cwd) if node.cwd else order.workspace
            _check_spawnable(argv, env, cwd)
        else:
            argv = [sys.executable, "-P", "-m", "piton.execution.attempt", self._root, str(launch)]
            env, cwd = {}, order.workspace
        json = self._json.format(launch)
        spawn: Spawn = {
            "seal": order.seal,
            "once": node.once,
            "argv": [os.fsencode(word) for word in argv],
            "cwd": os.fsencode(cwd),
            "env": _encoded(env | {"PITON_OUTPUT": f"{self._root}/{json}"}),
            # A person who has taken a node over works at their own pace.
            "timeout": None if order.by_hand else node.time_limit,
            "idle": None if order.by_hand else node.idle,
            "stdout": self._stdout.format(launch),
            "stderr": self._stderr.format(launch),
            "json": json,
            "result": self._result.format(launch) if in_child else None,
            "fork": _fork_imports(order) if in_child else None,
            "checks": checks,
            "attempt": os.path.dirname(self._result.format(launch)),
            "locks": [(name, self._lock_path(name), slots) for name, slots in order.locks.items()],
            "stale_after_wait": order.stale_after_wait,
            "holder": f"{order.address} of run {order.run}",
        }
        return Pending(plain, order, self._shared(order, in_child), spawn)

    def _lock_path(self, name: str) -> str:
        return str(private_folder() / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.lock")

    def _note_wait(self, launch: int, what_for: str) -> None:
        """Show that a launch waits for a lock. `what_for` is empty once it has started."""
        import logging

        file, order = self._folder.whereabouts(launch), self._pending[launch].order
        if order and not file.exists():
            line = "".join(filter(str.isprintable, f"[node] {order.address} {what_for}"))
            logging.getLogger("piton").warning("%s", line)
        file.write_text(what_for, encoding="utf-8")

    def _shared(self, order: Order, in_child: bool) -> SharedEnv:
        if in_child:
            # The child is Piton's own code. It narrows the environment for all that it starts.
            return SharedEnv(
                _encoded(self._environ), environment.secret_values(order, self._environ)
            )
        node = order.node
        values = tuple(order.env.get(name) for name in node.secrets + order.masked)
        key = (order.base_env, node.inherit_env, node.secrets, order.masked, order.keys, values)
        if key not in self._shared_envs:
            self._shared_envs[key] = SharedEnv(
                _encoded(environment.inherited(order, self._environ)),
                environment.secret_values(order, self._environ),
            )
        return self._shared_envs[key]

    def _record_end(self, launch: int, receipt: dict[str, Any]) -> None:
        if launch not in self._pending:
            return
        plain, order, *_ = self._pending[launch]
        if "checks" not in receipt:
            result = result_of(self._folder, launch, receipt, plain=plain)
        elif order := order or read_record(self._folder, launch, Order):
            secrets = self._shared(order, in_child=False).secrets
            result = checked_result(self._folder, order, receipt, self._environ, secrets)
        else:
            result = Result("lost", Failure("lost", "its order did not survive on the disk"))
        if plain and order and (failure := result.failure) and failure.kind == "exit":
            text = " ".join([*arguments(order.node.body), failure.tail])
            if hint := environment.withheld_hint(order, self._environ, text):
                failure = replace(failure, message=f"{failure.message}.{hint}")
                result = replace(result, failure=failure)
        del self._pending[launch]
        self._stopped.pop(launch, None)
        self._ended.append((launch, result))


def _fork_imports(order: Order) -> str | None:
    """What the fork server should import for an attempt. None if it needs a new Python."""
    if order.agent:
        # A backend may call macOS's frameworks, as urllib does for proxies. They crash in a fork.
        return "agent" if sys.platform == "linux" else None
    uses_git = order.node.scope is not None or order.proof or order.isolation == "run"
    return "git" if uses_git or order.node.reads else "command"


def _encoded(variables: Mapping[str, str]) -> dict[bytes, bytes]:
    # As `os.fsencode`, without two calls for each variable of each launch.
    how = (sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())
    return {name.encode(*how): value.encode(*how) for name, value in variables.items()}


def _check_spawnable(argv: list[str], env: Mapping[str, str], cwd: str) -> None:
    if not argv or not argv[0]:
        raise ValueError("the command names no program. Check what its first word renders to.")
    if "\0" in "".join([*argv, cwd]):
        raise ValueError("the command or its `cwd` holds a NUL character, which no program takes.")
    for name, value in env.items():
        if not name or "=" in name or "\0" in name:
            raise ValueError(f"{name!r} cannot be the name of a variable. Rename it under `env`.")
        if "\0" in value:
            raise ValueError(
                f"{name} holds a NUL character, which no variable can. "
                "Pass a binary output by its path, as `${{ nodes.ID.file }}`."
            )
