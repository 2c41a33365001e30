"""A command's argument list, and the messages for one that failed or did not start."""

import errno
import os
import shlex
import signal

from piton.graph.model import Command

_MEANINGS = {
    126: "a program could not be run",
    127: "a program was not found",
    141: "a program wrote to a pipe that was closed, as `| head` and `| grep -q` close theirs; "
    "read it all instead, as in `| sed -n 1,10p`",
}


def arguments(command: Command, shell: str | None = None) -> list[str]:
    """The argument list of a command. `shell` may carry flags, as in `bash -eu`."""
    if not isinstance(command, str):
        return list(command)
    if not shell:
        return ["/bin/sh", "-c", command]
    words = [shell] if os.path.isfile(shell) else shlex.split(shell)
    return [*words, command] if words[-1:] == ["-c"] else [*words, "-c", command]


def command_text(command: Command) -> str:
    """A command as a person would type it."""
    return command if isinstance(command, str) else shlex.join(command)


def exit_message(code: int) -> str:
    """A non-zero exit in words. A negative code is a signal, as in `subprocess`."""
    if code >= 0:
        return f"exit code {code} ({_MEANINGS[code]})" if code in _MEANINGS else f"exit code {code}"
    names = {int(each): each.name for each in signal.Signals}
    return f"killed by {names.get(-code, f'signal {-code}')}"


def check_message(check: str, code: int) -> str:
    return f"the check `{check.strip()}` failed: {exit_message(code)}."


def start_message(number: int, program: str) -> str:
    """Why a program did not start, from the error number."""
    if number == errno.E2BIG:
        return (
            "the command and its environment are too large for the system to start it. "
            "Pass a large output by its path, as `${{ nodes.ID.file }}`."
        )
    if number == errno.ENOENT and "/" not in program:
        return f'the program "{program}" was not found on PATH. Install it or give its path.'
    if number == errno.ENOENT:
        return f'the program "{program}", or the interpreter on its #! line, does not exist.'
    advice = {
        errno.EACCES: " Make it executable with `chmod +x`.",
        errno.ENOEXEC: " A script needs a first line such as #!/bin/sh.",
    }
    return f'the program "{program}" cannot be run: {os.strerror(number)}.{advice.get(number, "")}'
