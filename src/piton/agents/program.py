"""Find an agent's program, start it, and exchange lines with it without blocking on a pipe."""

import json
import os
import re
import selectors
import shutil
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from piton.agents import versions
from piton.agents.protocol import Agent, AgentError, Request
from piton.graph.ansi import without_colour

Event = dict[str, Any]

# Seconds between checks for messages from `piton send`.
POLL = 0.1
# Seconds that a program gets to exit after its result, and after each signal.
GRACE = 3.0
STDERR_BYTES = 1500
MAX_LINE_BYTES = 64 << 20


def find(name: str, root: Path, env: Mapping[str, str]) -> str | None:
    """A program on PATH, or by its path, which is relative to the top of the workspace."""
    place = str(root / os.path.expanduser(name)) if "/" in name else name
    return shutil.which(place, path=env.get("PATH", os.defpath))


def command(agent: Agent) -> tuple[str, ...]:
    """With no `command` in the config, the program has its backend's name, such as `claude`."""
    return agent.command or (str(agent.backend),)


def not_found(agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
    """Why the agent's program cannot be run, or None if it can."""
    if find(name := command(agent)[0], root, env):
        return None
    if "/" not in name:
        known = versions.oldest(agent)
        how = f"Install it with `{known.install}`" if known else "Install it"
        return f'"{name}" is not on PATH. {how}, or give its path in the agent\'s `command`.'
    if (root / name).is_file():
        return f'"{name}" is not executable. Run `chmod +x {name}`.'
    return f'"{name}" does not exist in {root}. Correct the agent\'s `command`.'


def command_line(request: Request, args: Sequence[str], state: Sequence[Path] | None) -> list[str]:
    """The agent's command with `args`, inside the request's sandbox unless `state` is None.

    `state` is the folders that the program must be able to write, such as ~/.claude.
    """
    name, *words = (*command(request.agent), *args)
    if (path := find(name, request.root, request.env)) is None:
        raise AgentError("start", str(not_found(request.agent, request.root, request.env)))
    if request.sandbox is None or state is None:
        return [path, *words]
    for folder in state:
        folder.mkdir(parents=True, exist_ok=True)
    return list(request.sandbox([path, *words], state))


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def folders(request: Request, names: Sequence[str]) -> list[Path]:
    return [request.root / os.path.expanduser(name) for name in names]


class Program:
    """A child process. It stays in the attempt's process group, so the keeper can end it."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        on_errors: Callable[[bytes], None] | None = None,
    ) -> None:
        pipe = subprocess.PIPE
        try:
            self.process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0
            )
        except OSError as error:
            raise AgentError("start", f"{argv[0]} cannot be started: {error}") from None
        assert self.process.stdin and self.process.stdout and self.process.stderr
        self._stdin, self._stdout = self.process.stdin, self.process.stdout
        self._stderr = self.process.stderr
        self._selector = selectors.DefaultSelector()
        for stream in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(stream.fileno(), False)
        for stream in (self._stdout, self._stderr):
            self._selector.register(stream, selectors.EVENT_READ)
        self._unsent = bytearray()
        self._closing = False
        self._partial = bytearray()
        self._lines: deque[bytearray] = deque()
        self._errors = b""
        self._on_errors = on_errors

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for each in (self._selector, self._stdin, self._stdout, self._stderr):
            each.close()

    @property
    def errors(self) -> str:
        """The end of its standard error, without colours."""
        text = without_colour(self._errors.decode(errors="replace"))
        # Cut between words: half of a secret would no longer be recognised and masked.
        return (re.sub(r"^\S*", "…", text) if len(self._errors) == STDERR_BYTES else text).strip()

    @property
    def output_ended(self) -> bool:
        return self._stdout not in self._selector.get_map()

    @property
    def has_partial_line(self) -> bool:
        return bool(self._partial)

    def send(self, message: Event) -> None:
        self.write(json.dumps(message) + "\n")

    def write(self, text: str) -> None:
        if text and not self._stdin.closed:
            if not self._unsent:
                self._selector.register(self._stdin, selectors.EVENT_WRITE)
            self._unsent += text.encode(errors="replace")

    def end_input(self) -> None:
        self._closing = True
        if not self._unsent:
            self._stdin.close()

    def lines(self, wait: float = POLL) -> Iterator[str | None]:
        """Its output, line by line, until it exits. Yields None after `wait` seconds of silence."""
        while True:
            while self._lines:
                yield self._lines.popleft().decode(errors="replace")
            # Its exit ends the output, since a child that it left behind may hold the pipe open.
            exited = self.process.poll() is not None
            if self._transfer(0 if exited else wait):
                continue
            if exited:
                break
            yield None
        if self._partial:
            last, self._partial = self._partial, bytearray()
            yield last.decode(errors="replace")

    def events(self, wait: float = POLL) -> Iterator[Event]:
        """Its JSON lines. Yields {} after a silence, and for a line that is no JSON object."""
        for line in self.lines(wait):
            try:
                event = json.loads(line or "{}")
            except ValueError:
                event = {}
            yield event if isinstance(event, dict) else {}

    def finish(self) -> int | None:
        """End its input and let it exit. Returns the exit code, or None if it had to be stopped."""
        self.end_input()
        deadline = time.monotonic() + GRACE
        for _ in self.lines():
            if time.monotonic() > deadline:
                self.stop()
                return None
        return self.process.returncode

    def stop(self) -> None:
        # Terminating first lets the program end its tools and save its conversation.
        for signal in (self.process.terminate, self.process.kill):
            signal()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(GRACE)
                return

    def exit_message(self, name: str) -> str:
        """A sentence for a program that exited where it should have answered."""
        code = self.process.wait()
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return f"{name} {how}" + (f": {self.errors}" if self.errors else ".")

    def _transfer(self, timeout: float) -> bool:
        """Read and write the pipes that are ready. Returns whether any was."""
        if not self._selector.get_map():
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout)
            return False
        ready = self._selector.select(timeout)
        for key, _ in ready:
            if key.fileobj is self._stdin:
                self._write_input()
            elif not (data := os.read(key.fd, 1 << 16)):
                self._selector.unregister(key.fileobj)
            elif key.fileobj is self._stderr:
                self._errors = (self._errors + data)[-STDERR_BYTES:]
                if self._on_errors:
                    self._on_errors(data)
            else:
                self._split_lines(data)
        return bool(ready)

    def _write_input(self) -> None:
        try:
            del self._unsent[: os.write(self._stdin.fileno(), self._unsent[: 1 << 16])]
        except BrokenPipeError:
            self._unsent.clear()
        if not self._unsent:
            self._selector.unregister(self._stdin)
            if self._closing:
                self._stdin.close()

    def _split_lines(self, data: bytes) -> None:
        self._partial += data
        if b"\n" in data:
            *ended, self._partial = self._partial.split(b"\n")
            self._lines.extend(line + b"\n" for line in ended)
        if len(self._partial) > MAX_LINE_BYTES:
            raise too_long("a line")


def too_long(what: str) -> AgentError:
    limit = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
    return AgentError("agent", f"{what} from the agent passed {limit}. Have it write a file.")
