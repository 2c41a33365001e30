"""On whose word a decision is made, and what of it must not be stored."""

import os
import pwd
from contextlib import suppress
from typing import NamedTuple

from piton.execution.environment import LAUNCH, key_values
from piton.kernel.events import Author
from piton.kernel.state import State


class Identity(NamedTuple):
    channel: str
    name: str | None
    person: bool

    def author(self, reason: str = "", token: str | None = None) -> Author:
        """`token` names the run, whose nodes are then told even if they hide their variables."""
        name = self.name or _user()
        if self.person and (_in_node(os.environ) or (token and _descends_from(token))):
            node = os.environ.get("PITON_NODE")
            return Author(name, f'the node "{node}"' if node else "a node", reason, person=False)
        return Author(name, self.channel, reason, self.person)


def masked(state: State, text: str) -> str:
    """A person's text without the values of the run's secrets."""
    if not text:
        return text
    from piton.execution.masking import Masker

    return Masker(secret_values(state)).text(text)


def secret_values(state: State) -> list[str]:
    from piton.runner.orders import key_names, secret_names

    values = [os.environ.get(name, "") for name in secret_names(state)]
    return [*filter(None, values), *key_values(os.environ, key_names(state))]


def _user() -> str:
    with suppress(KeyError):
        return os.environ.get("USER") or pwd.getpwuid(os.getuid()).pw_name
    return str(os.getuid())


def _in_node(environ: "os._Environ[str]") -> bool:
    return LAUNCH in environ or "PITON_NODE" in environ


def _descends_from(token: str) -> bool:
    import psutil

    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            if token in parent.environ().get(LAUNCH, ""):
                return True
    return False
