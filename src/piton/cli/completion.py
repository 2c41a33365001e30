"""`piton completion`."""

import click
from click.shell_completion import get_completion_class

from piton.cli import piton
from piton.cli.common import Session, verb


@verb()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(session: Session, shell: str) -> None:
    """Print a shell's completion script for verbs, runs and nodes.

    For bash or zsh, add `eval "$(piton completion bash)"` to its start-up file.
    For fish, add `piton completion fish | source`.
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(piton, {}, "piton", "_PITON_COMPLETE").source()
    if session.json:
        session.emit({"shell": shell, "script": script})
    else:
        print(script)
