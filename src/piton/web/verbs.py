"""The endpoints that record a decision. Their docstrings are the OpenAPI descriptions."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict

from piton.control import authoring, cleaning, sources
from piton.control.foreign import exchange
from piton.control.library import briefs
from piton.control.project import Project
from piton.control.run import Run
from piton.errors import PitonError
from piton.kernel.rerun import Effect
from piton.kernel.views import RunView
from piton.web.endpoints import RUN, Count, Endpoints, Malformed, Name, Text

VERBS = Endpoints()

Drive = Annotated[bool, Meta(description="Then start a runner, unless the run has one.")]
Digest = Annotated[Name, Meta(description="Of the request that was read. An older one is refused.")]
File = Annotated[Name, Meta(description="A path from the workspace, or a library name.")]
Inline = str | dict[str, Any]
Inputs = dict[str, Any]
Jobs = Annotated[int, Meta(ge=1, le=2**31)]


class Outcome(RunView, frozen=True, omit_defaults=False, kw_only=True):
    """How a run stands after a decision."""

    new: bool = False
    # What a retry, rewind or amendment did, or in a dry run would do.
    effect: Effect | None = None
    warnings: list[str] = []


@VERBS.post("/api/runs")
def start(
    project: Project,
    *,
    file: File | None = None,
    graph: Inline | None = None,
    inputs: Inputs | None = None,
    run_id: Name | None = None,
    fresh: bool = False,
    retry: bool = False,
    rerun: tuple[Name, ...] = (),
    amend: bool = False,
    restart: bool = False,
    allow: tuple[Name, ...] = (),
    agent: Name | None = None,
    jobs: Jobs | None = None,
    until: Name | None = None,
    fail_fast: bool = False,
    queue: Name | None = None,
    moved: bool = False,
    reason: Text = "",
    drive: Drive = True,
) -> Outcome:
    """Find or make the run that `piton run` would, from a `file` or from a `graph` in hand."""
    source = sources.read(_graph(project, file, graph, agent), project.workspace, agent)
    run = project.start(
        source,
        inputs,
        run_id=run_id,
        fresh=fresh,
        retry=retry,
        rerun=rerun,
        amend=amend,
        restart=restart,
        allow=allow,
        jobs=jobs,
        until=until,
        fail_fast=fail_fast,
        queue=queue,
        moved=moved,
        reason=reason,
    )
    return _outcome(run, drive, run.effect, *source.loaded.warnings)


@VERBS.post("/api/validate")
def validate(
    project: Project, *, file: File | None = None, graph: Inline | None = None
) -> authoring.Validation:
    """Check a graph without running it."""
    return authoring.validate(_graph(project, file, graph, None), project.workspace)


@VERBS.post("/api/import")
def import_run(project: Project, *, file: Name, agent: Name | None = None) -> Outcome:
    """Take in another system's record of a run. Nothing runs."""
    return _outcome(exchange.import_run(project, Path(file), agent), False)


@VERBS.post("/api/gc")
def gc(
    project: Project,
    *,
    runs: tuple[Name, ...] = (),
    older_than: Annotated[float, Meta(ge=0)] = cleaning.OLD,
    unmerged: bool = False,
    dry_run: bool = False,
) -> cleaning.Cleaning:
    """Remove these ended runs, or all that ended more than `older_than` seconds ago."""
    return cleaning.gc(project, runs, older_than=older_than, unmerged=unmerged, dry_run=dry_run)


@VERBS.post(RUN + "/approve")
def approve(
    run: Run, *, node: Name, digest: Digest | None = None, reason: Text = "", drive: Drive = True
) -> Outcome:
    """Say yes to an open approval."""
    run.approve(node, digest=digest, reason=reason)
    return _outcome(run, drive)


@VERBS.post(RUN + "/deny")
def deny(
    run: Run, *, node: Name, digest: Digest | None = None, reason: Text = "", drive: Drive = True
) -> Outcome:
    """Say no to an open approval, which fails its node."""
    run.deny(node, digest=digest, reason=reason)
    return _outcome(run, drive)


@VERBS.post(RUN + "/submit")
def submit(
    run: Run, *, node: Name, text: Text | None = None, reason: Text = "", drive: Drive = True
) -> Outcome:
    """Hand in a turn: this text, or else the file that its work order names."""
    run.submit(node, text, reason=reason)
    return _outcome(run, drive)


@VERBS.post(RUN + "/resolve")
def resolve(run: Run, *, node: Name, done: bool, reason: Text = "", drive: Drive = True) -> Outcome:
    """Say whether a `once` node had its effect, or whether a conflict was mended by hand."""
    run.resolve(node, done=done, reason=reason)
    return _outcome(run, drive)


@VERBS.post(RUN + "/send")
def send(run: Run, *, node: Name, text: Text, reason: Text = "", drive: Drive = True) -> Outcome:
    """Answer a blocked agent, or steer a running one."""
    run.send(node, text, reason=reason)
    return _outcome(run, drive)


@VERBS.post(RUN + "/limit")
def limit(run: Run, *, limits: dict[str, float], reason: Text = "", drive: Drive = True) -> Outcome:
    """Raise or lower a run's limits. `time` is in seconds."""
    run.limit(limits, reason=reason)
    return _outcome(run, drive)


@VERBS.post(RUN + "/brief")
def brief(run: Run, *, brief: dict[str, Any], drive: Drive = True) -> Outcome:
    """Give a run the brief that its graph demands, in the form of a brief's file."""
    briefs.agree(run, briefs.agreement_from(brief, "brief"))
    return _outcome(run, drive)


@VERBS.post(RUN + "/pause")
def pause(run: Run, *, reason: Text = "") -> Outcome:
    """Start nothing new. What runs is left to end."""
    run.pause(reason=reason)
    return _outcome(run, False)


@VERBS.post(RUN + "/resume")
def resume(
    run: Run,
    *,
    allow: tuple[Name, ...] = (),
    jobs: Jobs | None = None,
    until: Name | None = None,
    fail_fast: bool = False,
    queue: Name | None = None,
    moved: bool = False,
    reason: Text = "",
    drive: Drive = True,
) -> Outcome:
    """Lift a pause, set the terms, and go on."""
    run.resume(
        allow=allow,
        jobs=jobs,
        until=until,
        fail_fast=fail_fast,
        queue=queue,
        moved=moved,
        reason=reason,
    )
    return _outcome(run, drive)


@VERBS.post(RUN + "/step")
def step(run: Run, *, moved: bool = False, reason: Text = "", drive: Drive = True) -> Outcome:
    """Let one more node start, and stay paused."""
    run.step(moved=moved, reason=reason)
    return _outcome(run, drive)


@VERBS.post(RUN + "/cancel")
def cancel(run: Run, *, reason: Text = "") -> Outcome:
    """Stop a run's nodes, run its clean-up, and end it."""
    run.cancel(reason=reason, finish=False)
    return _outcome(run, True)


@VERBS.post(RUN + "/retry")
def retry(
    run: Run,
    *,
    nodes: tuple[Name, ...] = (),
    allow: tuple[Name, ...] = (),
    moved: bool = False,
    dry_run: bool = False,
    reason: Text = "",
    drive: Drive = True,
) -> Outcome:
    """Run these nodes again, or all that failed or were cancelled, with what follows them."""
    effect = run.retry(*nodes, allow=allow, moved=moved, dry_run=dry_run, reason=reason)
    return _outcome(run, drive and not dry_run, effect)


@VERBS.post(RUN + "/rewind")
def rewind(
    run: Run,
    *,
    node: Name,
    files: bool = False,
    restart: bool = False,
    dry_run: bool = False,
    reason: Text = "",
    drive: Drive = True,
) -> Outcome:
    """Run a node and its descendants again. `files` also restores the files from before it."""
    effect = run.rewind(node, files=files, restart=restart, dry_run=dry_run, reason=reason)
    return _outcome(run, drive and not dry_run, effect)


@VERBS.post(RUN + "/amend")
def amend(
    project: Project,
    run: Run,
    *,
    file: File | None = None,
    graph: Inline | None = None,
    inputs: Inputs | None = None,
    agent: Name | None = None,
    restart: bool = False,
    expect_revision: Count | None = None,
    dry_run: bool = False,
    reason: Text = "",
    drive: Drive = True,
) -> Outcome:
    """Make an edited graph the run's next revision. Only what the edit affects runs again."""
    effect = run.amend(
        _graph(project, file, graph, agent),
        inputs,
        agent=agent,
        restart=restart,
        expect_revision=expect_revision,
        dry_run=dry_run,
        reason=reason,
    )
    return _outcome(run, drive and not dry_run, effect, *getattr(effect, "warnings", ()))


@VERBS.post(RUN + "/salvage")
def salvage(run: Run) -> Outcome:
    """Make a new run of the sound part of a damaged journal. Nothing runs."""
    return _outcome(run.salvage(), False)


def _graph(
    project: Project, file: str | None, graph: Inline | None, agent: str | None
) -> sources.GraphLike:
    if graph is not None and file is None:
        return sources.read_inline(graph, project.workspace, agent)
    if file is not None and graph is None:
        return file
    raise Malformed('give either "file", a path or library name, or "graph", its text or data.')


def _outcome(run: Run, drive: bool, effect: Effect | None = None, *warnings: object) -> Outcome:
    try:
        if drive:
            run.detach()
    except PitonError as error:
        # The decision stands, so this is no failure of the request.
        warnings += (f"no runner was started: {error}",)
    said = [str(warning) for warning in (*warnings, *run._unfit)]
    return Outcome(**asdict(run.summary()), new=run.new, effect=effect, warnings=said)
