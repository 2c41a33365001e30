"""`piton doctor`: what works here, and how to mend what does not."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from piton import agents
from piton.agents import versions
from piton.agents.program import find
from piton.control.graph_source import NATIVE, Source
from piton.control.library.trust import trust_status
from piton.control.project import Project
from piton.control.running import billing
from piton.control.setup import system
from piton.errors import InvalidGraph, PitonError, missing_extra
from piton.formats import Loaded
from piton.formats.config import BUILT_IN, config_paths, load_config
from piton.graph.config import Agent, Config
from piton.graph.model import Graph, Node
from piton.kernel.events import Finished
from piton.workspace import sandbox
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo

DISTRIBUTION = "piton-graph"
LOW_DISK_BYTES = 100 << 20
QUESTION = Node("ask", "agent", 'Reply with the word "ready". Use no tools.', timeout=120)


class Finding(msgspec.Struct, frozen=True):
    subject: str
    # `absent` is something that only some graphs need. `problem` is in the way of this setup.
    state: Literal["ok", "absent", "problem"]
    text: str


def doctor(project: Project, *, ask: bool = False) -> list[Finding]:
    """No program that a config names is run, unless `ask` has each agent in use answer once."""
    workspace = project.workspace
    return [
        *_config(project, ask=ask),
        *_trust(workspace),
        _runs(project.runs_root),
        _tried("keeper", system.try_keeper, project.runs_root),
        _git(workspace),
        _sandbox(),
        *_extras(),
    ]


def _config(project: Project, *, ask: bool) -> Iterator[Finding]:
    try:
        config = load_config(project.workspace)
    except InvalidGraph as error:
        yield from (Finding("config", "problem", str(problem)) for problem in error.problems)
        return
    files = [str(path) for path in config_paths(project.workspace).values() if path.exists()]
    yield Finding("config", "ok", ", ".join(files) or "none is needed; `piton init` writes one")
    if config.agent:
        yield Finding("default agent", "ok", config.agent)
    else:
        advice = "Install one of those below, or pass `--agent host` to do their work yourself."
        yield Finding("default agent", "absent", f"none, so only commands can run. {advice}")
    chosen = {config.agent, *(tier.agent for tier in config.tiers.values())}
    for name, agent in config.agents.items():
        if agent.backend in (None, agents.HOST):
            continue
        subject, in_use = f"agent {name}", name in chosen or agent != BUILT_IN.get(name)
        if lacking := _lacking(agent, project.workspace):
            yield Finding(subject, "problem" if in_use else "absent", lacking)
            continue
        needed = versions.oldest(agent)
        version = needed and _version(agent, needed, project.workspace, ask=ask and in_use)
        if needed and version and (outdated := versions.too_old(version, needed)):
            yield Finding(subject, "problem" if in_use else "absent", outdated)
        elif ask and in_use:
            yield _asked(project, config, name)
        else:
            untried = " (not tried; `piton doctor --ask` asks it one question)" if in_use else ""
            yield Finding(subject, "ok", _described(agent, project.workspace, version) + untried)
        if payer := billing.of_agent(agent, project.workspace, os.environ | agent.env):
            text = ". ".join(filter(None, (f"uses {payer.name}", payer.warning)))
            yield Finding(f"billing {name}", "ok", text)


def _version(agent: Agent, needed: versions.Oldest, workspace: Path, *, ask: bool) -> str | None:
    """A repository's config may name any program, so unasked only the one on PATH is run."""
    name, *arguments = agent.command or (needed.program,)
    path = find(name, workspace, os.environ | agent.env)
    # With other arguments it is a wrapper, such as npx, whose own version says nothing.
    if path is None or arguments not in ([], ["acp"]):
        return None
    if path == shutil.which(needed.program):
        return versions.installed(path, os.environ)
    return versions.installed(path, os.environ | agent.env) if ask else None


def _lacking(agent: Agent, workspace: Path) -> str | None:
    env = os.environ | agent.env
    if unset := [name for name in agent.secrets if name not in env]:
        return f"{', '.join(unset)} must be exported: the agent's secrets name it."
    return agents.backend(str(agent.backend)).missing(agent, workspace, env)


def _described(agent: Agent, workspace: Path, version: str | None) -> str:
    name = agent.command[0] if agent.command else str(agent.backend)
    program = None if agent.backend == "chat" else find(name, workspace, os.environ | agent.env)
    return ", ".join(filter(None, (program or agent.backend, version, agent.base_url, agent.model)))


def _asked(project: Project, config: Config, name: str) -> Finding:
    """A run like any other, so that it meets whatever a node would."""
    graph, subject = Graph((QUESTION,), "doctor"), f"agent {name}"
    source = Source(Loaded(graph, NATIVE), replace(config, only=name, quota_wait=0))
    with tempfile.TemporaryDirectory(prefix="piton-", ignore_cleanup_errors=True) as runs:
        run = Project(project.workspace, runs_root=runs).start(source)
        status = run.drive()
        results = [e.event.result for e in run.events() if isinstance(e.event, Finished)]
    if status.state == "INTERRUPTED":
        raise KeyboardInterrupt
    result = results[-1]
    if result.failure:
        return Finding(subject, "problem", result.failure.message)
    model = f" from {result.model}" if result.model else ""
    return Finding(subject, "ok", f"answered{model} in {result.duration:.1f}s")


def _trust(workspace: Path) -> Iterator[Finding]:
    try:
        doubted = trust_status(workspace).untrusted
    except PitonError as error:
        yield Finding("trust", "problem", str(error))
        return
    if doubted:
        more = f" and {len(doubted) - 1} more" if doubted[1:] else ""
        advice = "To run graphs by name, read what is new, then run `piton trust`."
        yield Finding("trust", "absent", f"{doubted[0]}{more}: not trusted yet. {advice}")


def _runs(root: Path) -> Finding:
    nearest = next(folder for folder in (root, *root.parents) if os.path.exists(folder))
    advice = "Keep runs elsewhere with --runs-root."
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return Finding(
            "runs", "problem", f"{nearest} cannot be written: {error.strerror}. {advice}"
        )
    free = shutil.disk_usage(nearest).free
    if free < LOW_DISK_BYTES:
        return Finding("runs", "problem", f"only {free >> 20} MiB is free in {nearest}. {advice}")
    return Finding("runs", "ok", f"{root} ({free / (1 << 30):.1f} GiB free)")


def _tried(subject: str, check: Callable[[Path], str], folder: Path) -> Finding:
    try:
        return Finding(subject, "ok", check(folder))
    except (PitonError, OSError) as error:
        return Finding(subject, "problem", str(error))


def _git(workspace: Path) -> Finding:
    loss = "so `writes` is not checked and `isolation` cannot be used"
    if not (program := shutil.which("git")):
        return Finding("git", "absent", f"git is not on PATH, {loss}. Install it.")
    version = versions.installed(program, os.environ)
    if version and (outdated := versions.too_old(version, system.GIT)):
        return Finding("git", "problem", outdated)
    try:
        repo = Repo.find(workspace)
        note = " (.git is read-only, so `isolation` cannot be used)" if repo.overlay else ""
        return Finding("git", "ok", f"{repo.top}{note}")
    except NoRepository as error:
        return Finding("git", "absent", f"{error}, {loss}. Run `git init`.")
    except WorkspaceError as error:
        return Finding("git", "problem", str(error))


def _sandbox() -> Finding:
    try:
        return Finding("sandbox", "ok", sandbox.probe())
    except WorkspaceError as error:
        return Finding("sandbox", "absent", str(error))


def _extras() -> Iterator[Finding]:
    """Read from the package's own metadata, so that a new extra needs no line here."""
    extras: dict[str, list[str]] = {}
    for line in metadata.requires(DISTRIBUTION) or ():
        if found := re.fullmatch(r"""([\w.-]+).*extra == ['"]([\w-]+)['"]""", line):
            extras.setdefault(found[2], []).append(found[1])
    for extra in sorted(extras.keys() - {"all", "dev"}):
        if all(any(metadata.distributions(name=name)) for name in extras[extra]):
            yield Finding(f"extra {extra}", "ok", "installed")
        else:
            yield Finding(f"extra {extra}", "absent", str(missing_extra(extra)))
