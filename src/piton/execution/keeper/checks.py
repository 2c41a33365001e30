"""A launch that is a command and then its checks, run by the keeper with no Python child.

It leaves the same files as `attempt/` would. Each stream goes to the launch's log, and to a copy
in the attempt's folder that ends when its own command does. `checked_command.py` makes the result.
"""

from __future__ import annotations

import os

from ..capture import Log
from ..masking import Masker
from ..receipts import DISK_FULL
from .launch import RETRY, Launch
from .processes import ProcessTree, clock
from .spawn import spawn_in_group

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..receipts import Receipt
    from .forks import ForkServer
    from .launch import Spawn
    from .processes import Process


class CheckedLaunch(Launch):
    def __init__(self, tree: ProcessTree, folder_fd: int) -> None:
        super().__init__(tree, folder_fd, None)
        # The command's standard output and error, and then one for each check that has started.
        self._copies: list[Log] = []
        # The copy of each pipe whose command has not ended.
        self._copying: dict[int, Log] = {}
        # Several pipes lead to the log of standard error, and each may end in half a secret.
        self._maskers: dict[int, Masker] = {}
        self._next_check_is_due = False
        self._facts: Receipt = {"checks": 0}

    def start(
        self, order: Spawn, env: dict[bytes, bytes], secrets: list[str], server: ForkServer | None
    ) -> None:
        self._order, self._env = order, env
        super().start(order, env, secrets, None)
        for pipe, name in zip(self.pipes, ("stdout", "stderr"), strict=False):
            self._copy(pipe, name)

    def exited(self, status: int | None) -> None:
        if status or self._signalled or self._facts["checks"] == len(self._order["checks"]):
            super().exited(status)
        else:
            self.pid, self.due, self._next_check_is_due = 0, 0, True

    def advance(self, now: float, table: dict[int, Process]) -> Receipt | None:
        if self._next_check_is_due and not (self.disk_error or self.is_ending(now)):
            self._end_copies()
            if not self._facts["checks"]:
                self._keep_json()
            if self.disk_error:
                self.due = now + RETRY
                return None
            self._start_check()
        receipt = super().advance(now, table)
        if self._next_check_is_due and not (self.disk_error or self.is_ending(now)):
            self.due = 0
        return receipt

    def _is_over(self, now: float) -> bool:
        return (self._signalled or not self._next_check_is_due) and super()._is_over(now)

    def _take(self, pipe: int, chunk: bytes) -> None:
        if copy := self._copying.get(pipe):
            self._write(copy, chunk)
        masker = self._maskers[pipe]
        super()._take(pipe, masker.feed(chunk) if chunk else masker.flush())

    def _copy(self, pipe: int, name: str) -> None:
        log = Log(f"{self._order['attempt']}/{name}", self._secrets, self._folder_fd)
        self._copying[pipe], self._maskers[pipe] = log, Masker(self._secrets)
        self._copies.append(log)
        self._logs.append(log)

    def _end_copies(self) -> None:
        """What comes after this is from a background process, such as a server for the checks."""
        for pipe, log in self._copying.items():
            if pipe in self.pipes:
                self._read_rest(pipe)
            self._write(log, None)
        self._copying.clear()

    def _start_check(self) -> None:
        self._next_check_is_due = False
        name, argv = self._order["checks"][self._facts["checks"]]
        self._facts["checks"] += 1
        errors = self._logs[1]
        self._write(errors, b"[check] %s\n" % name)
        output, step = -1, "program"
        try:
            pipe, output = os.pipe()
            self.pipes[pipe] = errors
            self._copy(pipe, f"check-{self._facts['checks']}.log")
            step = "cwd"
            os.chdir(self._order["cwd"])
            step = "program"
            streams = {1: output, 2: output} | self._lock_fds()
            self.pid, group = spawn_in_group(argv, self._env, streams, self.tree.group)
        except OSError as error:
            self._not_started(error, step, self._order["cwd"] if step == "cwd" else argv[0])
            return
        finally:
            if output >= 0:
                os.close(output)
        if group != self.tree.group:
            self.tree.group, self.tree.at, self.is_recorded = group, round(clock(), 2), False

    def _keep_json(self) -> None:
        """A check may read $PITON_OUTPUT, but must not change the node's output."""
        if not self._size(self._json):
            return
        try:
            os.fchdir(self._folder_fd)
            Masker(self._secrets).file(self._json)
            if not os.path.isfile(self._json):
                return
            with open(self._json, "rb") as file:
                data = file.read()
        except OSError as error:
            self._facts["unwritten"] = error.strerror or str(error)
            return
        try:
            with open(f"{self._order['attempt']}/output.json", "wb") as copy:
                self._facts["kept"] = copy.write(data)
        except OSError as error:
            if error.errno in DISK_FULL:
                self.disk_error = error.strerror or str(error)
            else:
                self._facts["unwritten"] = error.strerror or str(error)

    def _final_receipt(self) -> Receipt:
        for copy in self._copies:
            if copy in self._write_errors:
                self._facts["unwritten"] = self._write_errors[copy]
        self._facts["sizes"] = " ".join([str(copy.size) for copy in self._copies])
        return super()._final_receipt() | self._facts
