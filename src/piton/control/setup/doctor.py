"""`piton doctor`: what works on this machine, and how to fix what does not."""

import os
import re
import select
import shutil
from collections.abc import Iterator
from contextlib import closing
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Literal

import msgspec
from msgspec.structs import replace

from piton import agents
from piton.agents import program, versions
from piton.control.graph_source import NATIVE, Source
from piton.control.library.trust import trust_status
from piton.control.project import Project
from piton.control.running import billing
from piton.errors import InvalidGraph, PitonError, first_few, missing_extra
from piton.execution.keeper.wire import wait_for
from piton.execution.local import LocalExecutor
from piton.execution.order import Order
from piton.folder import RunFolder, keeper_pipes
from piton.formats import Loaded
from piton.formats.config import BUILT_IN, config_paths, load_config
from piton.graph.config import Config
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
    # `absent`: something is missing that only some graphs need. `problem`: it needs fixing.
    state: Literal["ok", "absent", "problem"]
    text: str


def doctor(project: Project, *, ask: bool = False) -> list[Finding]:
    """With `ask`, each agent in use is asked one question. Without, no configured program runs."""
    nearest = next(filter(os.path.exists, (project.runs_root, *project.runs_root.parents)))
    return [
        *_config(project, ask=ask),
        *_trust(project.workspace),
        _disk(project.runs_root, nearest),
        _keeper(nearest),
        _git(project.workspace),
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
        if agent.backend not in (None, agents.HOST):
            in_use = name in chosen or agent != BUILT_IN.get(name)
            yield from _agent(project, config, name, in_use=in_use, ask=ask and in_use)


def _agent(
    project: Project, config: Config, name: str, *, in_use: bool, ask: bool
) -> Iterator[Finding]:
    agent, subject = config.agents[name], f"agent {name}"
    env = os.environ | agent.env
    state: Literal["problem", "absent"] = "problem" if in_use else "absent"
    if unset := [secret for secret in agent.secrets if secret not in env]:
        yield Finding(subject, state, f"export {', '.join(unset)}, which its `secrets` name.")
        return
    if missing := agents.backend(str(agent.backend)).missing(agent, project.workspace, env):
        yield Finding(subject, state, missing)
        return
    first, *arguments = program.command(agent)
    path = None if agent.backend == "chat" else program.find(first, project.workspace, env)
    needed, version = versions.oldest(agent), None
    on_path = needed and path == shutil.which(needed.program)
    # A repository's config may name any program, so without --ask only the one on PATH is run.
    # With other arguments it is a wrapper, such as npx, whose own version says nothing.
    if needed and path and (on_path or ask) and arguments in ([], ["acp"]):
        version = versions.installed(path, os.environ if on_path else env)
    if needed and (outdated := needed.too_old(version)):
        yield Finding(subject, state, outdated)
    elif ask:
        yield _asked(project, config, name)
    else:
        facts = (path or agent.backend, version, agent.base_url, agent.model)
        untried = " (not tried; `piton doctor --ask` asks it one question)" if in_use else ""
        yield Finding(subject, "ok", ", ".join(filter(None, facts)) + untried)
    if payer := billing.of_agent(agent, project.workspace, env):
        text = ". ".join(filter(None, (f"uses {payer.name}", payer.warning)))
        yield Finding(f"billing {name}", "ok", text)


def _asked(project: Project, config: Config, name: str) -> Finding:
    """Ask through a real run, so that any problem that a node would have shows here too."""
    graph, subject = Graph((QUESTION,), "doctor"), f"agent {name}"
    source = Source(Loaded(graph, NATIVE), replace(config, only=name, quota_wait=0))
    with TemporaryDirectory(prefix="piton-", ignore_cleanup_errors=True) as runs:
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
        untrusted = trust_status(workspace).untrusted
    except PitonError as error:
        yield Finding("trust", "problem", str(error))
        return
    if untrusted:
        advice = "To run graphs by name, read what is new, then run `piton trust`."
        yield Finding("trust", "absent", f"{first_few(untrusted, 1)}: not trusted yet. {advice}")


def _disk(root: Path, nearest: Path) -> Finding:
    """`root` is the folder for runs. It may not exist yet, so `nearest` is checked in its place."""
    advice = "Keep runs elsewhere with --runs-root."
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        return Finding("runs", "problem", f"cannot write {nearest}: {error.strerror}. {advice}")
    if (free := shutil.disk_usage(nearest).free) < LOW_DISK_BYTES:
        return Finding("runs", "problem", f"only {free >> 20} MiB is free in {nearest}. {advice}")
    return Finding("runs", "ok", f"{root} ({free / (1 << 30):.1f} GiB free)")


def _keeper(where: Path) -> Finding:
    """Have a real keeper run a command, on the file system that will hold the runs."""
    name, node = "doctor", Node("doctor", "run", "true", timeout=30, effect="once")
    order = Order(run=name, token=name, launch=1, seal=name, address=name, node=node, workspace="/")
    try:
        with TemporaryDirectory(prefix=".piton-", dir=where, ignore_cleanup_errors=True) as scratch:
            folder = RunFolder(Path(scratch))
            with closing(LocalExecutor(folder, name, Config())) as executor:
                executor.start(order)
                while not (ended := executor.results()):
                    wait_for(executor.fileno(), select.POLLIN)
                no_sockets = keeper_pipes(folder).exists()
    except (PitonError, OSError) as error:
        return Finding("keeper", "problem", str(error))
    if failure := ended[0][1].failure:
        return Finding("keeper", "problem", f"it could not run `true`: {failure.message}")
    how = ", without Unix sockets, which are refused here" if no_sockets else ""
    return Finding("keeper", "ok", f"ran a command{how}")


def _git(workspace: Path) -> Finding:
    loss = "so `writes` is not checked and `isolation` cannot be used"
    if not (path := shutil.which("git")):
        return Finding("git", "absent", f"git is not on PATH, {loss}. Install it.")
    if outdated := versions.GIT.too_old(versions.installed(path, os.environ)):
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
