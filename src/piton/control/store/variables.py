"""Which variables a run takes from the shell that begins it, and what a later shell lacks."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from piton.control.store.env_file import read_env_file
from piton.execution.environment import ALLOWED, ALLOWED_FOR_COMMANDS, key_values
from piton.graph.model import Graph, Node
from piton.graph.variables import (
    DOCKER_SELECTORS,
    SELECTORS,
    Variables,
    has_secret_name,
    looks_secret,
    matching,
)
from piton.kernel.state import State
from piton.runner.orders import key_names, secret_names

# The channels on which a server or the inspector acts for someone in another shell.
_SERVERS = ("web", "tui", "mcp")
# These belong to a login session or a terminal, so yesterday's value is of no use today.
_OF_A_SESSION = ("HOME", "USER*", "LOGNAME", "TMP*", "TEMP", "*TERM*", "XDG_*", "*_SOCK")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_NAMED = 10


class Shell(NamedTuple):
    """This process's variables with those of `--env-file` over them, and the file's alone."""

    variables: Mapping[str, str]
    from_file: Mapping[str, str]


def runner_shell(env_file: str | None) -> Shell:
    from_file = read_env_file(env_file) if env_file else {}
    return Shell(os.environ | from_file if from_file else os.environ, from_file)


def env_digest(shell: Shell, token: str) -> str:
    """Of the env file's variables, secrets too. So it is salted, and slow to test a guess at."""
    if not shell.from_file:
        return ""
    text = ascii(sorted(shell.from_file.items())).encode()
    return hashlib.pbkdf2_hmac("sha256", text, token.encode(), 50_000, 8).hex()


def for_every_node(state: State, shell: Shell) -> tuple[str, ...]:
    """The env file's names that every node inherits. A secret goes only where it is asked for."""
    pinned = state.variables.from_env_file if state.variables else ()
    if not (pinned or shell.from_file):
        return ()
    hidden = _secret_values(state.root.plan.graph, shell.variables)
    secrets = _own((*secret_names(state), *key_names(state)))
    return tuple(sorted({*pinned, *_storable(shell.from_file, secrets, hidden)}))


def at_start(graph: Graph, format: str, runner: Shell) -> Variables:
    """The variables of a new run. Another system's file gets its runner's, as it does there."""
    shell = runner.variables
    hidden = _secret_values(graph, shell)
    kept = _storable(matching(shell, _allowlist(graph)), _OF_A_SESSION, hidden)
    known = Variables(shell=kept)
    return extended(known, graph, runner) if format == "piton" else known


def extended(known: Variables, graph: Graph, runner: Shell) -> Variables:
    """`known`, and the further variables that a graph names, as the runner has them."""
    nodes, shell = list(_nodes(graph)), runner.variables
    secrets = {name for one in nodes for name in one.secrets}
    named = {name for one in nodes for name in one.inherit_env}
    if "*" in named or runner.from_file:
        # To keep a whole environment would store secrets that do not look like one.
        commands = str([(one.body, one.check) for one in nodes if isinstance(one, Node)])
        mentioned = set(re.findall(r"\$\{?([A-Z][A-Z0-9_]+)", commands))
        if "*" not in named:
            mentioned &= runner.from_file.keys()
        named |= mentioned.difference(matching(dict.fromkeys(mentioned, ""), _own(ALLOWED)))
    selectors = dict.fromkeys(SELECTORS + DOCKER_SELECTORS, "")
    named |= set(selectors if graph.base_env is None else matching(selectors, graph.base_env))
    found = matching(shell, named - {"*"})
    for name in matching(found, _own(known.names)):
        del found[name]
    values = _storable(found, secrets, _secret_values(graph, shell))
    secret = {name: name in shell for name in (*secrets, *found) if name not in values}
    names = tuple(sorted({*known.names, *named} - {"*"}))
    for_all = (*known.from_env_file, *(name for name in values if name in runner.from_file))
    values, secret = known.values | values, secret | known.secret
    return replace(known, names=names, values=values, secret=secret, from_env_file=for_all)


def for_runner(state: State, channel: str, own: Mapping[str, str]) -> dict[str, str]:
    """A runner's environment. One that a server starts gets the run's PATH, not the server's."""
    if channel not in _SERVERS or state.variables is None:
        return dict(own)
    replaced = _storable(matching(own, _allowlist(state.root.plan.graph)), _OF_A_SESSION)
    return {k: v for k, v in own.items() if k not in replaced} | state.variables.shell


def warnings(state: State) -> Iterator[str]:
    """What is known now, and would otherwise surprise someone when a late node starts."""
    file = state.options.env_file
    shell, from_file = runner = runner_shell(file)
    if env_digest(runner, state.created.token) != state.env_digest:
        yield (
            f"{file} holds other variables than the run last had. Those that the run has not "
            "stored change too, so any approval that has not been used is asked for again."
        )
    if variables := state.variables:
        used = variables.over(shell)
        names = sorted(name for name in {*used, *shell} if used.get(name) != shell.get(name))
        for name in names[:_NAMED]:
            value = f"is {used[name]!r}" if name in used else "is not set"
            here = "The env file" if name in from_file else "This shell"
            yield (
                f"{name} {value} for this run, as in the shell that began it. {here} differs. "
                "To change it, set it under `env` in the graph and add --amend, or use --fresh."
            )
    lacking = {
        name: one.address
        for one in reversed(state.nodes.values())
        if one.status not in ("passed", "skipped") and not (one.node.queue or state.options.queue)
        if one.node.secrets or one.node.inner or one.node.inherit_env or one.node.uses_model
        for name in _secrets_of(state, one.node)
        if name not in shell and name not in one.frame.env
    }
    for name, node in sorted(lacking.items()):
        yield (
            f'the secret {name} is not set, and "{node}" needs it. Export it before that node '
            f"starts, and continue the run from that shell."
        )


def _secrets_of(state: State, node: Node) -> Iterator[str]:
    for one in (node, *(_nodes(node.inner) if node.inner else ())):
        names = list(one.secrets)
        if state.variables and "*" not in one.inherit_env:
            names += matching(
                {k: "" for k, was in state.variables.secret.items() if was}, one.inherit_env
            )
        for variant in one.variants() if isinstance(one, Node) and one.uses_model else ():
            agent = state.config.resolve(variant)
            names += [name for name in agent.secrets if name not in agent.env]
            for server in state.config.servers_for(variant, agent).values():
                names += server.secrets
        yield from (name for name in names if name not in one.env and name not in node.env)


def _nodes(graph: Graph) -> Iterator[Graph | Node]:
    """All in a graph that can name variables, itself and its inner graphs included."""
    yield graph
    for node in graph.nodes:
        yield node
        if node.inner:
            yield from _nodes(node.inner)


def _allowlist(graph: Graph) -> tuple[str, ...]:
    return ALLOWED + ALLOWED_FOR_COMMANDS if graph.base_env is None else graph.base_env


def _own(names: tuple[str, ...]) -> tuple[str, ...]:
    """These names, and the ones that Piton sets itself."""
    return (*names, "PITON_*", "INPUT_*", "ITEM", "PWD")


def _secret_values(graph: Graph, shell: Mapping[str, str]) -> list[str]:
    declared = [name for one in _nodes(graph) for name in one.secrets]
    return key_values(shell, [*declared, *filter(has_secret_name, shell)])


def _storable(
    variables: Mapping[str, str], but: Collection[str], secrets: Collection[str] = ()
) -> dict[str, str]:
    """Those that hold no secret and that a journal can store, which takes only UTF-8."""
    excluded = matching(variables, but)
    return {
        name: value
        for name, value in variables.items()
        if name not in excluded and not looks_secret(name, value)
        if not any(secret in value for secret in secrets) and not _NOT_UTF8.search(name + value)
    }
