"""Run one command of an attempt, showing its output in the launch's log and keeping a copy."""

import os
import selectors
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from piton.execution.attempt.context import Attempt, Failed
from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.capture import Log
from piton.execution.commands import start_message
from piton.execution.masking import Masker

STDOUT, STDERR = 1, 2
POLL = 0.05
CHUNK = 1 << 16
# No pipe holds more, so past this whatever still arrives comes from a background process.
PIPE_BYTES = 1 << 20
# The keeper kills everything 10 seconds after its signal. This leaves time to read the changes.
KILL_AFTER = 8.5


class MaskedStream:
    """Masked writing to one of this process's own streams, which are the launch's logs."""

    def __init__(self, descriptor: int, secrets: Sequence[str]) -> None:
        self._descriptor = descriptor
        self._masker = Masker(secrets)

    def write(self, chunk: bytes) -> None:
        self._send(self._masker.feed(chunk))

    def end(self) -> None:
        self._send(self._masker.flush())

    def print(self, line: str) -> None:
        self._send(self._masker.whole(f"{line}\n".encode()))

    def _send(self, data: bytes) -> None:
        # Work must not fail because nobody reads its log.
        with suppress(OSError):
            while data:
                data = data[os.write(self._descriptor, data) :]


def run(
    attempt: Attempt,
    argv: Sequence[str],
    copy: Path,
    errors: Path | None = None,
    echo: int = STDOUT,
) -> int:
    """Run a command to its end and return its exit code. The copies are masked.

    With no `errors` both streams go to `copy`, and to the log of standard error. Otherwise `echo`
    is the log that shows its standard output.
    """
    attempt.stop.check()
    if not argv or not argv[0]:
        raise Failed("start", "the command names no program. Check what its first word renders to.")
    env = attempt.environment(attempt.as_command)
    try:
        process = subprocess.Popen(
            attempt.workdir.wrap(argv),
            cwd=attempt.workdir.locate(attempt.node.cwd or ""),
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if errors else subprocess.STDOUT,
        )
    except OSError as error:
        raise Failed("start", start_message(error.errno or 0, argv[0])) from None
    except ValueError as error:
        raise Failed("start", f"the command cannot be started: {error}.") from None
    if attempt.stop.since is not None:
        # The keeper may have sent its signal just before this process existed.
        process.terminate()

    streams = [(process.stdout, copy, echo if errors else STDERR)]
    if errors:
        streams.append((process.stderr, errors, STDERR))
    pipes = [
        _Pipe(pipe, Log(path, attempt.secrets), MaskedStream(shown, attempt.secrets))
        for pipe, path, shown in streams
        if pipe
    ]
    _copy_output(attempt, process, pipes)
    for pipe in pipes:
        pipe.finish()
    code = process.wait()
    # In a sandbox the output file has another path. A symlink there could point outside it.
    written = Path(env["PITON_OUTPUT"])
    if written != attempt.output_file and written.is_file() and not written.is_symlink():
        written.replace(attempt.output_file)
    return code


class _Pipe:
    def __init__(self, file: IO[bytes], copy: Log, echo: MaskedStream) -> None:
        self.file = file
        self._copy = copy
        self._echo = echo
        os.set_blocking(file.fileno(), False)

    def read_chunk(self) -> int:
        """Move one chunk and return its size, which is 0 at the end of the stream."""
        chunk = os.read(self.file.fileno(), CHUNK)
        try:
            self._copy.write(chunk)
        except OSError:
            retry_if_disk_full(self._copy.flush)
        self._echo.write(chunk)
        return len(chunk)

    def finish(self) -> None:
        """Take what the command left in the pipe, without waiting for its background children."""
        taken, size = 0, -1
        with suppress(BlockingIOError):
            while taken <= PIPE_BYTES and (size := self.read_chunk()):
                taken += size
        retry_if_disk_full(self._copy.end)
        self._copy.close()
        if size == 0:
            self._echo.end()
            self.file.close()
        else:
            # Keep reading: a server that the command started would be killed by a closed pipe.
            threading.Thread(target=self._echo_rest, daemon=True).start()

    def _echo_rest(self) -> None:
        os.set_blocking(self.file.fileno(), True)
        while chunk := os.read(self.file.fileno(), CHUNK):
            self._echo.write(chunk)


def _copy_output(attempt: Attempt, process: subprocess.Popen[bytes], pipes: list[_Pipe]) -> None:
    stop = attempt.stop
    must_read_changes = attempt.node.scope is not None or attempt.order.isolation != "none"
    with selectors.DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe.file, selectors.EVENT_READ, pipe)
        # After a signal, the children of a shell that died at once may still be cleaning up.
        while process.poll() is None or (stop.since is not None and selector.get_map()):
            if (
                must_read_changes
                and stop.since is not None
                and time.monotonic() > stop.since + KILL_AFTER
            ):
                process.kill()
                return
            if not selector.get_map():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL)
                continue
            for key, _ in selector.select(POLL):
                if not key.data.read_chunk():
                    selector.unregister(key.fileobj)
