"""Asking the person at the terminal for an approval, or for the answer to an `ask`."""

import os
import select
import sys
import termios
import threading
from collections.abc import Callable

from piton.cli.closing_lines import approval_lines, question_lines
from piton.cli.text import plain
from piton.control.run import Run
from piton.control.views.pending import Pending
from piton.errors import NotFound, Refused

LOOK_SECONDS = 0.125
# Lines that follow one another this quickly were pasted, and are one answer.
PASTE_SECONDS = 0.05


def ask(run: Run, request: Pending, withdrawn: threading.Event) -> bool | None:
    """True or False for a yes or a no. Any other answer is recorded here, and gives None."""
    if not _in_foreground():
        return None
    approval = request.reason == "approval"
    lines = approval_lines(request) if approval else question_lines(request)
    print(plain("\n".join(lines), lines=True))
    # What was typed before the question appeared is no answer to it.
    termios.tcflush(0, termios.TCIFLUSH)
    if approval:
        return _approval(run, request, withdrawn)
    _record_text(
        "Your answer (or nothing, to answer later): ",
        lambda text: run.send(request.node, text, digest=request.digest),
        withdrawn,
    )
    return None


def _approval(run: Run, request: Pending, withdrawn: threading.Event) -> bool | None:
    revise = "[r]evise, " if request.revise_to else ""
    while True:
        answer = _typed(f"Approve? [y]es, [n]o, {revise}[l]ater: ", withdrawn)
        if answer is None or (answer := answer.lower()) in ("l", "later"):
            return None
        if answer in ("y", "yes", "n", "no"):
            return answer.startswith("y")
        if revise and answer in ("r", "revise"):
            sent = _record_text(
                f"What should {plain(', '.join(request.revise_to))} change? ",
                lambda text: run.revise(text, node=request.node, digest=request.digest),
                withdrawn,
            )
            if sent:
                return None


def _record_text(prompt: str, record: Callable[[str], None], withdrawn: threading.Event) -> bool:
    """Ask until a text is taken. False if the person typed nothing."""
    while text := _typed(prompt, withdrawn, pasted=True):
        try:
            record(text)
        except (Refused, NotFound) as refusal:
            print(f"error: {plain(str(refusal), lines=True)}")
        else:
            return True
    return False


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _typed(prompt: str, withdrawn: threading.Event, *, pasted: bool = False) -> str | None:
    """A line, or with `pasted` several. None at the end of input, or once none is wanted."""
    print(prompt, end="", flush=True)
    typed = b""
    while not (typed or withdrawn.is_set()):
        if _has_input(LOOK_SECONDS) and not (typed := os.read(0, 1 << 16)):
            break
    while typed and pasted and _has_input(PASTE_SECONDS) and (more := os.read(0, 1 << 16)):
        typed += more
    if not typed:
        print()
        return None
    return typed.decode(errors="replace").strip()


def _has_input(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])
