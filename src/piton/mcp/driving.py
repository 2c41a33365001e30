"""The tools that start a run or decide something about it. Docstrings are what the model reads."""

from typing import Annotated

from msgspec import Meta

from piton.control import sources
from piton.control.project import Project
from piton.control.run import Run
from piton.mcp.standing import WAIT, Standing, Wait, carry_on, standing
from piton.mcp.tools import ADDS, RUNS, Agent, Count, File, Inline, Inputs, RunName, Tools, graph_of

TOOLS = Tools()

Jobs = Annotated[int, Meta(ge=1, le=2**31)] | None
Until = Annotated[str | None, Meta(description="Run this node and what it needs, then pause.")]
Allow = Annotated[
    tuple[str, ...], Meta(description="Risky nodes to run unasked. Needs --may-approve.")
]
Restart = Annotated[bool, Meta(description="Stop running nodes that this replaces.")]
Digest = Annotated[str, Meta(description="Of the request in `pending`. An older one is refused.")]


@TOOLS.add(RUNS)
def run(
    project: Project,
    *,
    file: File = None,
    graph: Inline = None,
    inputs: Inputs = None,
    agent: Agent = None,
    run_id: str | None = None,
    fresh: bool = False,
    retry: bool = False,
    amend: bool = False,
    jobs: Jobs = None,
    until: Until = None,
    fail_fast: bool = False,
    queue: str | None = None,
    allow: Allow = (),
    wait: Wait = WAIT,
) -> Standing:
    """Run a graph in the background, or resume its latest run if that has not ended.

    `fresh` starts a new run regardless. `retry` continues the latest run's failed nodes, and
    `amend` also what an edit to the graph affects. A `graph` finds its runs by its `name`, so
    give unrelated ones different names.
    """
    source = sources.read(graph_of(project, file, graph, agent), project.workspace, agent)
    started = project.start(
        source,
        inputs,
        run_id=run_id,
        fresh=fresh,
        retry=retry,
        amend=amend,
        jobs=jobs,
        until=until,
        fail_fast=fail_fast,
        queue=queue,
        allow=allow,
    )
    return carry_on(started, wait, source.loaded.warnings)


@TOOLS.add(RUNS)
def resume(
    project: Project,
    *,
    run: RunName = None,
    jobs: Jobs = None,
    until: Until = None,
    fail_fast: bool = False,
    queue: str | None = None,
    allow: Allow = (),
    moved: Annotated[bool, Meta(description="The project has moved here.")] = False,
    wait: Wait = WAIT,
) -> Standing:
    """Go on with a paused or interrupted run, taking in each turn whose file has been written."""
    found = project.find(run, unended=True)
    if moved or not found.summary().ended:
        found.resume(
            allow=allow, jobs=jobs, until=until, fail_fast=fail_fast, queue=queue, moved=moved
        )
    return carry_on(found, wait)


@TOOLS.add(RUNS)
def step(project: Project, *, run: RunName = None, wait: Wait = WAIT) -> Standing:
    """Run one more node, then pause."""
    found = project.find(run, unended=True)
    found.step()
    return carry_on(found, wait)


@TOOLS.add(RUNS)
def submit(
    project: Project,
    *,
    run: RunName = None,
    node: str,
    text: str | None = None,
    file: str | None = None,
    wait: Wait = WAIT,
) -> Standing:
    """Hand in a turn: this text, or this file, or else the file that its work order names."""
    found = project.find(run, unended=True)
    found.submit(node, text, file=file)
    return carry_on(found, wait)


@TOOLS.add(RUNS)
def send(
    project: Project, *, run: RunName = None, node: str, text: str, wait: Wait = WAIT
) -> Standing:
    """Answer a blocked agent, or steer a running one."""
    found = project.find(run, unended=True)
    found.send(node, text)
    return carry_on(found, wait)


@TOOLS.add(RUNS)
def retry(
    project: Project,
    *,
    run: RunName = None,
    nodes: tuple[str, ...] = (),
    allow: Allow = (),
    dry_run: bool = False,
    reason: str = "",
    wait: Wait = WAIT,
) -> Standing:
    """Run these nodes again, or all that failed or were cancelled, with what follows them."""
    found = project.find(run)
    found.effect = found.retry(*nodes, allow=allow, dry_run=dry_run, reason=reason)
    return _reworked(found, dry_run, wait)


@TOOLS.add(RUNS)
def rewind(
    project: Project,
    *,
    run: RunName = None,
    node: str,
    files: Annotated[bool, Meta(description="Also restore the files from before it.")] = False,
    restart: Restart = False,
    dry_run: bool = False,
    reason: str = "",
    wait: Wait = WAIT,
) -> Standing:
    """Run a node and its descendants again, though they have passed."""
    found = project.find(run, unended=True)
    found.effect = found.rewind(node, files=files, restart=restart, dry_run=dry_run, reason=reason)
    return _reworked(found, dry_run, wait)


@TOOLS.add(RUNS)
def amend(
    project: Project,
    *,
    run: RunName = None,
    file: File = None,
    graph: Inline = None,
    inputs: Inputs = None,
    agent: Agent = None,
    restart: Restart = False,
    expect_revision: Count | None = None,
    dry_run: bool = False,
    reason: str = "",
    wait: Wait = WAIT,
) -> Standing:
    """Make a whole edited graph the run's next revision. Only what the edit affects runs again."""
    found = project.find(run, unended=True)
    found.effect = found.amend(
        graph_of(project, file, graph, agent),
        inputs,
        agent=agent,
        restart=restart,
        expect_revision=expect_revision,
        dry_run=dry_run,
        reason=reason,
    )
    return _reworked(found, dry_run, wait)


@TOOLS.add(ADDS)
def pause(project: Project, *, run: RunName = None, reason: str = "") -> Standing:
    """Start nothing new. Nodes that are running go on to their end."""
    found = project.find(run, unended=True)
    found.pause(reason=reason)
    return standing(found)


@TOOLS.add(RUNS)
def cancel(
    project: Project, *, run: RunName = None, reason: str = "", wait: Wait = WAIT
) -> Standing:
    """Stop a run's nodes, run its clean-up, and end it. Slowness alone is no reason to."""
    found = project.find(run, unended=True)
    found.cancel(reason=reason, finish=False)
    return carry_on(found, wait)


@TOOLS.add(RUNS)
def deny(
    project: Project,
    *,
    run: RunName = None,
    node: str,
    digest: Digest | None = None,
    reason: str = "",
    wait: Wait = WAIT,
) -> Standing:
    """Say no to an open approval, which fails its node."""
    found = project.find(run, unended=True)
    found.deny(node, digest=digest, reason=reason)
    return carry_on(found, wait)


@TOOLS.add(RUNS, grants=True)
def approve(
    project: Project,
    *,
    run: RunName = None,
    node: str,
    digest: Digest,
    reason: str = "",
    wait: Wait = WAIT,
) -> Standing:
    """Pass on the user's yes to an open approval. Show them the request first."""
    found = project.find(run, unended=True)
    found.approve(node, digest=digest, reason=reason)
    return carry_on(found, wait)


@TOOLS.add(RUNS, grants=True)
def resolve(
    project: Project,
    *,
    run: RunName = None,
    node: str,
    done: bool,
    reason: str = "",
    wait: Wait = WAIT,
) -> Standing:
    """Say that a `once` node had its effect, or a conflict is mended. If not, it runs again."""
    found = project.find(run, unended=True)
    found.resolve(node, done=done, reason=reason)
    return carry_on(found, wait)


@TOOLS.add(RUNS, grants=True)
def limit(
    project: Project,
    *,
    run: RunName = None,
    limits: dict[str, float],
    reason: str = "",
    wait: Wait = WAIT,
) -> Standing:
    """Set a run's limits: nodes, retries, amends, high_tier, cost_usd, tokens, time (seconds)."""
    found = project.find(run, unended=True)
    found.limit(limits, reason=reason)
    return carry_on(found, wait)


@TOOLS.add(ADDS)
def salvage(project: Project, *, run: str) -> Standing:
    """Make a new run from what is sound in a damaged journal. Nothing runs."""
    return standing(project.find(run).salvage())


def _reworked(run: Run, dry_run: bool, wait: float) -> Standing:
    warnings = getattr(run.effect, "warnings", ())
    if dry_run:
        return standing(run, warnings=[*warnings, "This was a dry run: nothing has changed."])
    return carry_on(run, wait, warnings)
