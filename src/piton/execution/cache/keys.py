"""The key of a cached result: a digest of all that the node's work is declared to depend on."""

import hashlib
import os
import sys
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.execution import environment
from piton.execution.cache.files import Files, States, digest_of_states
from piton.execution.order import Order, Upstream
from piton.folder import RunFolder
from piton.graph.model import NODE_FIELDS
from piton.graph.results import Changes, Result
from piton.graph.variables import SELECTORS, matching

# Renumber this when an entry's meaning changes, so that no Piton misreads another's.
_FORMAT = 1
# The parts of an order that are not in the key. Any other, and so a new one, is.
_NOT_IN_KEY = {
    *("attempt", "variables", "masked", "keys", "expects", "from_env_file", "locks", "cache"),
    *("upstream", "feedback", "reviews", "budget_usd", "strays", "since", "tests_since"),
    *("code_since", "judges", "worktrees_folder", "branch", "base", "has_work"),
    *("last_attempt", "round_note", "stale_after_wait"),
}
_BLANK_ORDER: dict[str, Any] = dict.fromkeys(
    ("run", "token", "launch", "seal", "workspace", *_NOT_IN_KEY)
)
_BLANK_NODE: dict[str, Any] = {name: None for name, f in NODE_FIELDS.items() if not f.fingerprint}
_OF_THE_RUN = (
    *("PITON_RUN", "PITON_RUNS_ROOT", "PITON_FILES", "PITON_BRANCH", "PITON_ATTEMPT"),
    *(environment.LAUNCH, "TRACEPARENT"),
)
# These differ between users and terminals, so a team would never share a result.
_OF_THE_SESSION = {
    *("HOME", "USER", "USERNAME", "LOGNAME", "SHELL", "TMPDIR", "TEMP", "TMP", "XDG_*"),
    *("TERM", "TERM_*", "TERMINFO", "TERMINFO_DIRS", "COLORTERM"),
    *("SSH_AUTH_SOCK", "PWD", "OLDPWD", "SHLVL", "_", *_OF_THE_RUN),
    *(name for name in environment.ALLOWED if name.upper().endswith("_PROXY")),
}
# PATH and the locale shape what a command makes, but hardly what a model answers.
_NOT_FOR_AGENTS = {*_OF_THE_SESSION, *environment.ALLOWED} - {*SELECTORS, "GRAPH_*"}


def order_digest(order: Order, folder: RunFolder, needs: Mapping[str, Result | None]) -> str:
    """The part of the key that the runner knows. `needs` has the results of the node's needs."""
    bare = replace(
        order,
        node=replace(order.node, **_BLANK_NODE),
        env={name: value for name, value in order.env.items() if name not in _OF_THE_RUN},
        agent=order.agent and replace(order.agent, jobs=None),
        **_BLANK_ORDER,
    )
    given = {address: result and _given(result) for address, result in needs.items()}
    judged = list(map(_judged, order.upstream)) if order.node.kind == "gate" else []
    text = msgspec.json.encode([_FORMAT, bare, given, judged]).decode()
    # `nodes.ID.file` is a path in this run's folder. The content's digest stands for it.
    for ref in (result.ref for result in needs.values() if result and result.ref):
        text = text.replace(f"{folder.path}/{ref.path}", ref.sha256)
    return hashlib.sha256(text.replace(f"{folder.path}/content/", "").encode()).hexdigest()


def _given(need: Result) -> tuple[Any, ...]:
    handoffs = [one.sha256 for one in need.evidence if one.kind == "handoff"]
    output = need.ref.sha256 if need.ref else need.output
    failure = need.failure and (need.exit_code, need.failure.message, need.failure.tail)
    return need.outcome, output, need.verdict, handoffs, failure


def _judged(earlier: Upstream) -> tuple[Any, ...]:
    """What a gate is shown of a node before it. Two different patches can lead to the same tree."""
    about = (earlier.node, earlier.status, earlier.command)
    if not (result := earlier.result):
        return about
    changes, tests = result.changes or Changes(), result.tests
    patch = (changes.files, changes.patch and changes.patch.sha256)
    edits = tests and (tests.weakened, tests.config, tests.passed_old, bool(tests.failure))
    checks = [(one.name, one.exit_code) for one in result.evidence if one.kind == "check"]
    return *about, _given(result), patch, edits, checks


def key_of(order: Order, shell: Mapping[str, str], read: States, notes: States, tree: str) -> str:
    """Adds what is known where the node runs. `notes` are the files in $PITON_FILES."""
    assert order.cache
    system = "" if order.agent else f"{sys.platform} {os.uname().machine}"
    parts = (order.cache.digest, system, tree, *map(digest_of_states, (read, notes)))
    return hashlib.sha256(os.fsencode("\0".join((*parts, *_variables(order, shell))))).hexdigest()


def notes_of(folder: RunFolder) -> States:
    if not (folder.files.is_dir() and os.listdir(folder.files)):
        return {}
    files = Files(folder.files, folder.logs, None)
    return files.states(files.on_disk(["**"]))


def _variables(order: Order, shell: Mapping[str, str]) -> list[str]:
    given = environment.inherited(order, shell)
    left_out = matching(given, {*_NOT_FOR_AGENTS, *order.keys} if order.agent else _OF_THE_SESSION)
    named = (*order.node.inherit_env, *order.node.secrets, *order.from_env_file)
    home = shell.get("HOME") or order.workspace
    return [
        f"{name}={value.replace(f'{order.workspace}/', './').replace(f'{home}/', '~/')}"
        for name, value in sorted(given.items())
        if name not in order.env and (name in named or name not in left_out)
    ]
