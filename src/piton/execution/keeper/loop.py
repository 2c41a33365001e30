"""The keeper's one loop: obey runners, pump pipes, reap children, and keep the deadlines."""

from __future__ import annotations

import fcntl
import os
import select
import sys
import time

from ..receipts import Receipts
from . import processes
from .joining import LOOK_EVERY, PipeListener, SocketListener, listen
from .launch import NEVER, RETRY, Launch
from .wire import Link, wait_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    from ..receipts import Receipt
    from .launch import Spawn
else:
    import _signal as signal

# Each launch holds up to four descriptors, and macOS allows 256 unless asked for more.
_MANY_LAUNCHES = 48
_LONGEST_WAIT = 86_400


class Runner(Link):
    """A connection, with the inherited variables and secrets that it last shared."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        super().__init__(incoming, outgoing, blocking=False)
        self.variables: dict[bytes, bytes] = {}
        self.secrets: list[str] = []
        self.awaits: set[int] = set()


class Keeper:
    def __init__(
        self,
        folder_fd: int,
        receipts: str,
        prefix: str,
        listener: SocketListener | PipeListener,
        first: Runner,
    ) -> None:
        self._folder_fd = folder_fd
        self._receipts = Receipts(receipts, folder_fd)
        self._prefix = prefix
        self._listener = listener
        self._sandboxed = isinstance(listener, PipeListener)
        # When to look for runners next, if there is no socket to wake the keeper.
        self._look_at = 0 if self._sandboxed else NEVER
        self._runners = [first]
        self._launches: dict[int, Launch] = {}
        # Launches that a runner asked about and that have no intent so far.
        self._doubted: list[int] = []
        # A receipt's pid means nothing after a reboot, nor to a copy of the folder.
        self._place = f"{processes.boot()}{os.fstat(folder_fd).st_ino:x}"
        self._where = {"place": self._place}
        if self._sandboxed:
            self._where["sandbox"] = processes.namespace()
        self._child_ended, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> None:
        while self._runners or self._launches or self._receipts.unwritten:
            # An order from a dead runner may still lie unread in its connection. So a launch is
            # called unstarted only after one more look at every connection.
            doubted, self._doubted = self._doubted, []
            self._serve(0 if doubted else self._patience())
            for number in doubted:
                if number not in self._receipts:
                    self._report(number, {"end": "unstarted"})
            self._advance()
            if self._receipts.unwritten:
                self._receipts.flush()

    def _patience(self) -> float | None:
        """Milliseconds until something is due. With nothing due, the keeper sleeps for good."""
        due = min([self._look_at, *[launch.due for launch in self._launches.values()]])
        if self._receipts.unwritten:
            due = min(due, time.monotonic() + RETRY)
        return None if due == NEVER else min(max(due - time.monotonic(), 0), _LONGEST_WAIT) * 1000

    def _serve(self, patience: float | None) -> None:
        pipes = {
            pipe: launch
            for launch in self._launches.values()
            if not launch.stalled
            for pipe in launch.pipes
        }
        poll = select.poll()
        socket = [self._listener.fileno()] if isinstance(self._listener, SocketListener) else []
        for fd in (self._child_ended, *socket, *pipes):
            poll.register(fd, select.POLLIN)
        for runner in self._runners:
            poll.register(runner.incoming, select.POLLIN)
            if runner.unsent:
                poll.register(runner.outgoing, select.POLLOUT)
        ready = dict(poll.poll(patience))
        for pipe in ready.keys() & pipes.keys():
            pipes[pipe].pump(pipe)
        if self._child_ended in ready:
            os.read(self._child_ended, 4096)
            self._reap()
        if look := self._look_at <= time.monotonic():
            self._look_at = time.monotonic() + LOOK_EVERY
        for runner in self._runners.copy():
            # On macOS, `poll` misses that a named pipe's other end has closed.
            if look or runner.incoming in ready or runner.outgoing in ready:
                self._hear(runner)
        if look or ready.keys() & socket:
            for ends in self._listener.accept():
                self._runners.append(Runner(*ends))
                self._hear(self._runners[-1])

    def _hear(self, runner: Runner) -> None:
        runner.flush()
        for message in runner.receive():
            match message:
                case ("start", number, order):
                    runner.awaits.add(number)
                    self._start(runner, number, order)
                case ("attach", number, result):
                    runner.awaits.add(number)
                    self._attach(number, result)
                case ("stop", number, force) if number in self._launches:
                    self._launches[number].end("stop", force=force)
                case ("share", variables, secrets):
                    runner.variables, runner.secrets = variables, secrets
                case ("ping",):
                    runner.send("pong")
                case ("leave",):
                    runner.open = False
        if not runner.open:
            runner.close()
            self._runners.remove(runner)

    def _start(self, runner: Runner, number: int, order: Spawn) -> None:
        if number in self._receipts:
            self._attach(number, order["result"])
            return
        try:
            self._receipts.intend(number, order["seal"], sync=order["once"])
        except OSError as error:
            runner.send("unavailable", error.strerror)
            return
        if len(self._launches) == _MANY_LAUNCHES:
            _allow_many_files()
        family = processes.Family(self._launch_id(number))
        env = runner.variables | order["env"]
        # Under a node of another run, the process belongs to that launch too.
        outer = env.get(processes.LAUNCH)
        env[processes.LAUNCH] = outer + b"," + family.launch_id if outer else family.launch_id
        launch = self._launches[number] = Launch(family, self._folder_fd, order["result"])
        launch.start(order, env, runner.secrets)
        if launch.pid:
            where = {"session": family.session, "at": family.at, **self._where}
            self._receipts.add(number, {"pid": launch.pid, **where})

    def _attach(self, number: int, result: str | None) -> None:
        if number in self._launches:
            if self._launches[number].stalled:
                self._launches[number].due = 0
        elif number not in self._receipts:
            self._doubted.append(number)
        elif "end" in (receipt := self._receipts.find(number)):
            self._report(number, receipt)
        else:
            self._end_lost(number, result, receipt)

    def _end_lost(self, number: int, result: str | None, receipt: Receipt) -> None:
        """End what is left of a launch whose keeper died, and took the exit status along."""
        family = processes.Family(self._launch_id(number))
        here = receipt.get("place") == self._place
        # Each sandbox on Linux numbers its processes afresh.
        if here and receipt.get("sandbox") in (None, processes.namespace()):
            family.group, family.session = receipt["pid"], receipt["session"]
            family.at = receipt["at"]
        # A sandbox on Linux hides the processes outside it. One on macOS refuses to signal them.
        hidden = sys.platform == "linux" and "sandbox" not in receipt
        if here and self._sandboxed and (hidden or not family.can_be_signalled()):
            self._tell(number, "unreachable", number)
            return
        self._launches[number] = Launch(family, self._folder_fd, result)
        self._launches[number].end("lost")

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for launch in self._launches.values():
                    if launch.pid == ended[0]:
                        launch.exited(ended[1])
        except ChildProcessError:
            pass

    def _advance(self) -> None:
        now = time.monotonic()
        due = {number: launch for number, launch in self._launches.items() if launch.due <= now}
        table = {}
        if any(launch.is_ending(now) for launch in due.values()):
            table = processes.snapshot()
            # At the last moment, so that a command which has just ended keeps its result.
            self._reap()
        for number, launch in due.items():
            if receipt := launch.advance(now, table):
                del self._launches[number]
                self._receipts.add(number, receipt)
                self._report(number, receipt)
            elif launch.stalled or launch.starved:
                self._tell(number, "unavailable", launch.stalled or "the disk is full")
                launch.starved = False

    def _report(self, number: int, receipt: Receipt) -> None:
        self._tell(number, "ended", number, receipt)
        for runner in self._runners:
            runner.awaits.discard(number)

    def _tell(self, number: int, *message: object) -> None:
        for runner in self._runners:
            if number in runner.awaits:
                runner.send(*message)

    def _launch_id(self, number: int) -> bytes:
        return f"{self._prefix}:{number}".encode()


def _allow_many_files() -> None:
    import contextlib
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS calls its hard limit infinite, but refuses more than 10,240.
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 1 << 16)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _close_inherited() -> None:
    """Close what the runner left open. Its limit is no guide: on macOS that can be 2**63 - 1."""
    try:
        highest = max(map(int, os.listdir("/dev/fd")))
    except OSError:
        highest = 1 << 16
    os.closerange(3, highest + 1)


def main() -> None:
    os.setsid()
    _close_inherited()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    first = Runner(os.dup(0), os.dup(1))
    # Launches inherit the standard input.
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    os.close(null)
    while not (messages := first.receive()) and first.open:
        wait_for(first.incoming, select.POLLIN)
    if not messages or messages[0][0] != "appoint":
        return
    _, lock_file, receipts, socket_path, pipes, prefix, psutil_folder = messages[0]
    lock = os.open(lock_file, os.O_WRONLY | os.O_APPEND)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    # From here on, the reason for a crash goes to the lock file. The runner waits for this.
    os.dup2(lock, 2)
    os.close(lock)
    if psutil_folder:
        sys.path.append(psutil_folder)
    # Held open, so that a moved folder is followed and a deleted one's inode is not given away.
    folder_fd = os.open(os.path.dirname(receipts), os.O_RDONLY)
    os.chdir("/")
    listener = listen(socket_path, pipes, folder_fd)
    Keeper(folder_fd, os.path.basename(receipts), prefix, listener, first).run()
    listener.close()
    os._exit(0)
