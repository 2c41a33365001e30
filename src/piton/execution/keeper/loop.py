"""The keeper's event loop: runners' messages, children's output and exits, and timeouts."""

from __future__ import annotations

import fcntl
import os
import select
import sys
import time

from ..receipts import Receipts
from . import locks, processes
from .checks import CheckedLaunch
from .forks import Forked, ForkServer
from .joining import POLL_SECONDS, PipeListener, SocketListener, listen
from .launch import NEVER, RETRY, Launch
from .signals import signal
from .wire import Link, wait_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..receipts import Receipt
    from .launch import Spawn

# Each launch holds up to four descriptors, and macOS allows 256 unless asked for more.
_MANY_LAUNCHES = 48
_LONGEST_WAIT = 86_400


class Runner(Link):
    """A runner's connection, its variables and secrets, and the launches that it waits for."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        super().__init__(incoming, outgoing, blocking=False)
        self.variables: dict[bytes, bytes] = {}
        self.secrets: list[str] = []
        self.launches: set[int] = set()
        self.fork_server = ForkServer()
        # Launches that wait for a lock. They have no intent yet, so they go with their runner.
        self.queued: dict[int, Queued] = {}


class Queued:
    """An order, with the variables and secrets that its runner had shared when it came."""

    def __init__(self, runner: Runner, order: Spawn) -> None:
        self.order, self.variables, self.secrets = order, runner.variables, runner.secrets
        self.waits_for = ""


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
        self._next_poll = 0 if self._sandboxed else NEVER
        self._runners = [first]
        self._launches: dict[int, Launch] = {}
        # Launches that a runner asked about and that have no intent so far.
        self._maybe_unstarted: list[int] = []
        # Forked children that wait until their pids are in the receipts.
        self._unreleased: list[Forked] = []
        # When to try the locks of queued launches again.
        self._next_try = NEVER
        # A receipt's pid means nothing after a reboot, nor to a copy of the folder.
        self._boot_and_folder = f"{processes.boot()}{os.fstat(folder_fd).st_ino:x}"
        self._location = {"place": self._boot_and_folder}
        if self._sandboxed:
            self._location["sandbox"] = processes.namespace()
        self._child_ended, wakeup_fd = os.pipe()
        os.set_blocking(wakeup_fd, False)
        signal.set_wakeup_fd(wakeup_fd, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> None:
        while self._runners or self._launches or self._receipts.unwritten:
            # An order from a dead runner may still be unread in its connection. So a launch is
            # reported as unstarted only after every connection has been read once more.
            maybe_unstarted, self._maybe_unstarted = self._maybe_unstarted, []
            self._poll_once(0 if maybe_unstarted else self._poll_timeout())
            for number in maybe_unstarted:
                if number not in self._receipts:
                    self._report_end(number, {"end": "unstarted"})
            self._advance()
            self._start_queued()
            if self._receipts.unwritten:
                self._receipts.flush()
            self._release_forked()

    def _poll_timeout(self) -> float | None:
        """Milliseconds until something is due. None, to wait for ever, if nothing is."""
        due = min(
            [self._next_poll, self._next_try, *[launch.due for launch in self._launches.values()]]
        )
        if self._receipts.unwritten:
            due = min(due, time.monotonic() + RETRY)
        return None if due == NEVER else min(max(due - time.monotonic(), 0), _LONGEST_WAIT) * 1000

    def _poll_once(self, timeout_ms: float | None) -> None:
        pipes = {
            pipe: launch
            for launch in self._launches.values()
            if not launch.disk_error
            for pipe in launch.pipes
        }
        channels = [one.forked.channel.fileno() for one in self._launches.values() if one.forked]
        poll = select.poll()
        socket = [self._listener.fileno()] if isinstance(self._listener, SocketListener) else []
        for fd in (self._child_ended, *socket, *pipes, *channels):
            poll.register(fd, select.POLLIN)
        for runner in self._runners:
            poll.register(runner.incoming, select.POLLIN)
            if runner.unsent:
                poll.register(runner.outgoing, select.POLLOUT)
        ready = dict(poll.poll(timeout_ms))
        for pipe in ready.keys() & pipes.keys():
            pipes[pipe].read_pipe(pipe)
        if self._child_ended in ready:
            os.read(self._child_ended, 4096)
        if self._child_ended in ready or ready.keys() & channels:
            self._reap()
        if poll_due := self._next_poll <= time.monotonic():
            self._next_poll = time.monotonic() + POLL_SECONDS
        for runner in self._runners.copy():
            # On macOS, `poll` misses that a named pipe's other end has closed.
            if poll_due or runner.incoming in ready or runner.outgoing in ready:
                self._handle_messages(runner)
        if poll_due or ready.keys() & socket:
            for ends in self._listener.accept():
                self._runners.append(Runner(*ends))
                self._handle_messages(self._runners[-1])

    def _handle_messages(self, runner: Runner) -> None:
        runner.flush()
        for message in runner.receive():
            match message:
                case ("start", number, order):
                    runner.launches.add(number)
                    self._start(runner, number, Queued(runner, order))
                case ("attach", number, result):
                    runner.launches.add(number)
                    self._attach(number, result)
                case ("stop", number, force) if number in self._launches:
                    self._launches[number].end("stop", force=force)
                case ("stop", number, _) if number in runner.queued:
                    self._report_end(number, {"end": "unstarted"})
                case ("share", variables, secrets):
                    runner.variables, runner.secrets = variables, secrets
                case ("ping",):
                    runner.send("pong")
                case ("leave",):
                    runner.open = False
        if not runner.open:
            runner.close()
            runner.fork_server.close()
            self._runners.remove(runner)

    def _start_queued(self) -> None:
        if self._next_try <= time.monotonic():
            self._next_try = NEVER
            for runner in self._runners:
                queued, runner.queued = runner.queued, {}
                for number, one in queued.items():
                    self._start(runner, number, one)

    def _start(self, runner: Runner, number: int, queued: Queued) -> None:
        order = queued.order
        if number in self._receipts:
            self._attach(number, order["result"])
            return
        held = []
        try:
            held = locks.take(order.get("locks", []), order.get("holder", ""))
            if queued.waits_for and order.get("stale_after_wait"):
                locks.release(held)
                runner.send("waiting", number, "")
                self._report_end(number, {"end": "unstarted"})
                return
            self._receipts.add_intent(number, order["seal"], sync=order["once"])
        except locks.Busy as busy:
            if queued.waits_for != str(busy):
                queued.waits_for = str(busy)
                runner.send("waiting", number, queued.waits_for)
            runner.queued[number] = queued
            self._next_try = min(self._next_try, time.monotonic() + locks.POLL_SECONDS)
            return
        except OSError as error:
            locks.release(held)
            runner.send("unavailable", error.strerror)
            return
        if queued.waits_for:
            runner.send("waiting", number, "")
        if len(self._launches) == _MANY_LAUNCHES:
            _allow_many_files()
        tree = processes.ProcessTree(self._launch_id(number))
        env = queued.variables | order["env"]
        # Under a node of another run, the process belongs to that launch too.
        outer = env.get(processes.LAUNCH)
        env[processes.LAUNCH] = outer + b"," + tree.launch_id if outer else tree.launch_id
        launch = self._launches[number] = (
            CheckedLaunch(tree, self._folder_fd)
            if order.get("checks")
            else Launch(tree, self._folder_fd, order["result"])
        )
        launch.locks = held
        # A sandbox on Linux has pids of its own, by which no later keeper could find a fork.
        launch.start(order, env, queued.secrets, None if self._sandboxed else runner.fork_server)
        self._record_group(number, launch)
        if launch.forked:
            self._unreleased.append(launch.forked)
            self._release_forked()

    def _record_group(self, number: int, launch: Launch) -> None:
        if launch.pid and not launch.is_recorded:
            tree, launch.is_recorded = launch.tree, True
            where = {"session": tree.session, "at": tree.at, **self._location}
            since = {"since": tree.since} if tree.since != tree.at else {}
            self._receipts.add(number, {"pid": tree.group, **where, **since})

    def _release_forked(self) -> None:
        while self._unreleased and not self._receipts.unwritten:
            self._unreleased.pop().release()

    def _attach(self, number: int, result: str | None) -> None:
        if number in self._launches:
            if self._launches[number].disk_error:
                self._launches[number].due = 0
        elif number not in self._receipts:
            self._maybe_unstarted.append(number)
        elif "end" in (receipt := self._receipts.find(number)):
            self._report_end(number, receipt)
        else:
            self._end_lost(number, result, receipt)

    def _end_lost(self, number: int, result: str | None, receipt: Receipt) -> None:
        """Kill what is left of a launch whose keeper died. Its exit status cannot be known."""
        tree = processes.ProcessTree(self._launch_id(number))
        here = receipt.get("place") == self._boot_and_folder
        # Each sandbox on Linux numbers its processes afresh.
        if here and receipt.get("sandbox") in (None, processes.namespace()):
            tree.group, tree.session = receipt["pid"], receipt["session"]
            tree.at = receipt["at"]
            tree.since = receipt.get("since") or tree.at
        # A sandbox on Linux hides the processes outside it. One on macOS refuses to signal them.
        hidden = sys.platform == "linux" and "sandbox" not in receipt
        if here and self._sandboxed and (hidden or not tree.can_be_signalled()):
            self._notify(number, "unreachable", number)
            return
        self._launches[number] = Launch(tree, self._folder_fd, result)
        self._launches[number].end("lost")

    def _reap(self) -> None:
        for launch in self._launches.values():
            if launch.forked and launch.forked.has_ended():
                launch.exited(launch.forked.status())
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for runner in self._runners:
                    runner.fork_server.reaped(ended[0])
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
            # Reap again, so that a command which has only just ended keeps its real result.
            self._reap()
        for number, launch in due.items():
            receipt = launch.advance(now, table)
            self._record_group(number, launch)
            if receipt:
                del self._launches[number]
                locks.release(launch.locks)
                self._receipts.add(number, receipt)
                self._report_end(number, receipt)
            elif launch.disk_error or launch.child_reported_full:
                self._notify(number, "unavailable", launch.disk_error or "the disk is full")
                launch.child_reported_full = False

    def _report_end(self, number: int, receipt: Receipt) -> None:
        self._notify(number, "ended", number, receipt)
        for runner in self._runners:
            runner.launches.discard(number)
            runner.queued.pop(number, None)

    def _notify(self, number: int, *message: object) -> None:
        for runner in self._runners:
            if number in runner.launches:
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
    if not messages or messages[0][0] != "assign":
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
