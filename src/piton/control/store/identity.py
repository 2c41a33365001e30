"""Who makes a decision, and keeping secrets out of what is recorded."""

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from piton.control.store.variables import runner_shell
from piton.errors import InvalidGraph, Refused
from piton.execution.connect import is_keeper
from piton.execution.environment import LAUNCH, SHORTEST_KEY, key_values
from piton.folder import RunFolder
from piton.kernel.events import Author
from piton.kernel.state import State

T = TypeVar("T")


class Identity(NamedTuple):
    channel: str
    name: str | None
    person: bool

    def author(
        self, reason: str = "", token: str | None = None, folder: RunFolder | None = None
    ) -> Author:
        """With the run's `token` and `folder`, a node is recognised even if it unset PITON_NODE."""
        author = checked(Author(self.name or _user(), self.channel, reason or "", self.person))
        in_node = LAUNCH in os.environ or "PITON_NODE" in os.environ
        if self.person and (in_node or (token and folder and _descends_from(token, folder))):
            node = os.environ.get("PITON_NODE")
            channel = f'the node "{node}"' if node else "a node"
            return msgspec.structs.replace(author, channel=channel, person=False)
        return author


def checked(value: T) -> T:
    """Refuse a field of the wrong type: once stored, it would make the journal unreadable."""
    try:
        return msgspec.convert(msgspec.to_builtins(value), type(value))
    except (TypeError, msgspec.ValidationError) as error:
        raise Refused(f"an argument has the wrong type: {error}.") from None


def masked(state: State, text: str) -> str:
    """A person's text without the values of the run's secrets."""
    if not text:
        return text
    from piton.execution.masking import Masker

    return Masker(secret_values(state)).text(text)


def secret_values(state: State) -> list[str]:
    from piton.runner.orders import key_names, secret_names

    shell: Mapping[str, str] = os.environ
    # A run whose env file is gone can still be cancelled.
    with suppress(InvalidGraph):
        shell = runner_shell(state.options.env_file).variables
    values = [shell.get(name, "") for name in secret_names(state)]
    return [*filter(None, values), *key_values(shell, key_names(state))]


def _user() -> str:
    with suppress(KeyError):
        return os.environ.get("USER") or pwd.getpwuid(os.getuid()).pw_name
    return str(os.getuid())


def _descends_from(token: str, folder: RunFolder) -> bool:
    import psutil

    # A sandbox may refuse any of these questions, and psutil 7.2 can raise SystemError on macOS.
    refused = (psutil.Error, OSError, SystemError)
    with suppress(*refused):
        process: psutil.Process | None = psutil.Process()
        while process and (process := process.parent()):
            with suppress(*refused):
                if token in process.environ().get(LAUNCH, ""):
                    return True
            # macOS hides the environment of system programs, such as a node's shell.
            with suppress(*refused):
                if is_keeper(process.cmdline(), folder):
                    return True
    return False


def refuse_secrets(state: State, inputs: dict[str, Any]) -> None:
    values = [value for value in secret_values(state) if len(value) >= SHORTEST_KEY]
    for name, value in inputs.items():
        if any(msgspec.json.encode(one)[1:-1] in msgspec.json.encode(value) for one in values):
            raise Refused(
                f'input "{name}" holds the value of a secret, and inputs are stored in the '
                "journal. Have the node read the secret's own variable instead."
            )
