"""Refuse a version 2 graph at once if this machine's bash is missing, or would miss a failure."""

import re
from collections.abc import Iterator

from piton.errors import NotFound, Refused
from piton.graph.model import BASH, Command, Graph

# A line that is only a `[[ ]]` or a `(( ))` comparison, with another command after it.
_BARE_TEST = (
    r"(?m)^[ \t]*(\[\[ .* \]\]|\(\(.*(?:[<>]|[=!]=).*\)\))[ \t]*(?:;|(?:#.*)?\n)"
    r"(?:\s|#.*)*+(?!then\b|do\b)\S"
)


def require_bash(graph: Graph) -> None:
    if not (commands := list(_run_in_bash(graph))):
        return
    import shutil

    if not shutil.which("bash"):
        raise NotFound(
            "this graph runs its shell text in bash, which is not on PATH. Install bash, or "
            "add `defaults: {shell: /bin/sh -e}` to the file, and that `shell:` to each "
            "criterion and to a `workspace` with `setup`. A pipe then fails only if its last "
            "part does."
        )
    found = next(filter(None, (re.search(_BARE_TEST, text) for text in commands)), None)
    if found and _ignores_failed_tests():
        raise Refused(
            f"this machine's bash would go on after `{found[1]}` fails, as the bash 3.2 of macOS "
            "does. Add `|| exit 1` after it, or install a newer bash: `brew install bash`."
        )


def _run_in_bash(graph: Graph) -> Iterator[str]:
    """Each shell text for this machine's bash. A worker, or a node's own PATH, has another bash."""
    if "PATH" in graph.env:
        return
    commands: list[tuple[str | None, Command | None]]
    commands = [(each.shell, each.check) for each in graph.criteria]
    commands.append((graph.workspace.shell, graph.workspace.setup))
    for node in graph.nodes:
        if not node.queue and "PATH" not in node.env:
            bodies = (each.body for each in (node, node.repair) if each and each.kind == "run")
            commands += ((node.shell, each) for each in (*bodies, node.reconcile, *node.check))
            yield from _run_in_bash(node.inner) if node.inner else ()
    for shell, command in commands:
        if isinstance(command, str) and shell == BASH:
            yield command
        # The library starts a user's test command as the list [bash, -eo, pipefail, -c, COMMAND].
        elif isinstance(command, tuple) and " ".join(command[:3]) == BASH:
            yield command[-1]


def _ignores_failed_tests() -> bool:
    import subprocess

    return subprocess.run(["bash", "-ec", "[[ a == b ]]; true"]).returncode == 0
