"""An attempt that a person does, after `piton takeover`.

The attempt prepares its folder as usual, says where that is, and waits. The `piton takeover`
process opens a program there, and writes the person's answer when they leave. If that process
dies first, the attempt goes on waiting: half-done work is never judged by accident.
"""

import fcntl
import os
import time
from contextlib import suppress

import msgspec

from piton.execution.attempt import prompts
from piton.execution.attempt.agent_session import record_answer, record_messages
from piton.execution.attempt.context import Attempt, Stopped
from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.attempt.takeover_files import Left, Place, TakeoverFiles
from piton.execution.environment import environment
from piton.folder import write_atomic
from piton.graph.results import Usage

POLL = 0.1
# Seconds that the person's program gets to close, when the attempt is stopped under it.
CLOSING = 4.0


def wait_for_person(attempt: Attempt) -> None:
    order, workdir = attempt.order, attempt.workdir
    files = TakeoverFiles(attempt.folder, order.launch)
    record_messages(attempt)
    retry_if_disk_full(lambda: prompts.save_prompt(attempt))
    usual = environment(order, os.environ)
    # Only what the folder adds is stored. The rest may be secret, and the person's shell has it.
    added = {k: v for k, v in workdir.environment(usual).items() if usual.get(k) != v}
    place = Place(str(workdir.root), str(workdir.cwd), added, attempt.progress.conversation)
    note = f"waits for {order.by_hand}: {attempt.command_line('takeover', order.address)}"
    attempt.folder.whereabouts(order.launch).write_text(note, "utf-8")
    try:
        with files.attempt_lock.open("w") as waiting:
            fcntl.flock(waiting, fcntl.LOCK_EX)
            retry_if_disk_full(lambda: write_atomic(files.place, msgspec.json.encode(place)))
            while not files.left.exists():
                attempt.stop.check()
                time.sleep(POLL)
    except Stopped:
        _let_program_close(files)
        raise
    finally:
        attempt.folder.whereabouts(order.launch).write_text("")
    left = msgspec.json.decode(files.left.read_bytes(), type=Left)
    if left.used_agent:
        # The program does not say what it spent, so the cost is unknown and not zero.
        attempt.save_progress(usage=Usage())
    record_answer(attempt, left.answer)


def _let_program_close(files: TakeoverFiles) -> None:
    """An editor may save a last file, and a worktree is removed once the attempt ends."""
    deadline = time.monotonic() + CLOSING
    with files.person_lock.open("a") as lock:
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return
            time.sleep(POLL)
