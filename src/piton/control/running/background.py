"""A runner in the background: `detach` starts this module as a program."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from piton.control.running.drive import Drive
from piton.control.store import variables
from piton.control.store.handles import RunHandle
from piton.control.store.identity import Identity
from piton.errors import PitonError, RunBusy
from piton.folder import RunFolder
from piton.runner import lock


def detach(run: RunHandle, wait: bool) -> bool:
    folder = run.folder
    with run.journal() as journal:
        state = journal.state
        if state.ended:
            return False
        run.require_in_place(state)
    # The lock is taken here and handed on, so the run is never seen without a runner.
    try:
        held = lock.acquire(folder)
    except RunBusy:
        return False
    flags = ["wait"] if wait else []
    try:
        with (folder.path / "runner.log").open("ab") as log:
            runner = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, folder.path, str(held), *flags],
                cwd=state.workspace,
                env=variables.for_runner(state, run.identity.channel, os.environ),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[held],
                start_new_session=True,
            )
    finally:
        os.close(held)
    # Reaped here, so that a server that starts many runs gathers no zombies.
    threading.Thread(target=runner.wait, daemon=True).start()
    return True


def ends_with_command() -> bool:
    """Whether this is a sandbox on Linux that ends all its processes when its command ends."""
    try:
        first = Path("/proc/1/cmdline").read_bytes().partition(b"\0")[0]
    except OSError:
        return False
    return os.path.basename(first) in (b"codex-linux-sandbox", b"bwrap")


def _main(path: str, held: str, *wait: str) -> None:
    os.set_inheritable(int(held), False)
    run = RunHandle(RunFolder(Path(path)), Path.cwd(), Identity("runner", None, False))
    try:
        Drive(run, bool(wait)).run(int(held))
    except PitonError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    _main(*sys.argv[1:])
