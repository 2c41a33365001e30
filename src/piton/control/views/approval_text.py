"""What a request shows, in order and in words, for the command line and the inspector."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from piton.control.views.display import first_line, moment, plain, stored_output_text
from piton.control.views.pending import Finding, Pending
from piton.graph.expressions import as_text
from piton.kernel.events import Action

PATHS_SHOWN = 50


class Section(NamedTuple):
    title: str
    text: str = ""
    kind: Literal["command", "diff", "output", "warning", "facts"] = "facts"


def sections(request: Pending) -> Iterator[Section]:
    """Everything below the question. What could make the answer a no comes first."""
    if request.tests:
        yield Section("changes to the tests", request.tests, "diff")
    if request.changed:
        title = "changed outside this run since the last request"
        yield Section(title, _paths(request.changed), "warning")
    if request.changed_diff:
        yield Section("the diff of those changes", request.changed_diff, "diff")
    if request.not_on_branch:
        title = "changed but not committed to the run's branch, so a plain push leaves them out"
        yield Section(title, _paths(request.not_on_branch), "warning")
    if request.uncommitted:
        title = "your uncommitted files in the run's worktree, which `git add -A` would commit"
        yield Section(title, _paths(request.uncommitted), "warning")
    for action in request.actions:
        yield Section(f"{plain(action.node)} ({action.access}) will run", action.text, "command")
        yield from (Section(plain(fact)) for fact in _facts(action))
    if request.plan:
        yield Section("the plan", request.plan, "command")
    if request.evidence:
        yield Section("checks and verdicts so far", "\n".join(map(_finding, request.evidence)))
    if request.comments:
        yield Section("it was sent back with", "\n".join(request.comments))
    if request.revised_diff:
        yield Section("changed since it was last sent back", request.revised_diff, "diff")
    if request.diff:
        yield Section("the run's changes so far", request.diff, "diff")
    for name, output in request.upstream.items():
        if output not in (None, ""):
            yield Section(
                f"after {plain(name)}", stored_output_text(output) or as_text(output), "output"
            )
    for number, patch in request.candidates.items():
        yield Section(f"candidate {number}", patch or "It changed nothing.", "diff")
    if request.choices:
        yield Section(f"choices: {plain(', '.join(request.choices))}")
    if request.schema is not None:
        yield Section(f"as JSON that meets: {plain(as_text(request.schema))}")
    if request.deadline and request.reason == "approval":
        yield Section(f"denied unless answered by {moment(request.deadline)}")
    elif request.deadline:
        then = "fails" if request.default is None else f"takes {first_line(request.default)}"
        yield Section(f"with no answer by {moment(request.deadline)}, it {then}")


def _facts(action: Action) -> Iterator[str]:
    if action.targets:
        yield f"targets: {', '.join(action.targets)}"
    if action.cwd:
        yield f"in: {action.cwd}"
    for name, value in action.env.items():
        yield f"with: {name}={value}"
    for name, value in action.inherited.items():
        yield f"with: {name}={value}, from the shell that began the run"


def _finding(one: Finding) -> str:
    said = f": {first_line(one.text)}" if one.text else ""
    stale = " (the files have changed since)" if one.stale else ""
    return f"{one.outcome}{stale} — {plain(one.node)} ({one.kind}){said}"


def _paths(paths: tuple[str, ...]) -> str:
    more = [f"and {len(paths) - PATHS_SHOWN:,} more"] if len(paths) > PATHS_SHOWN else []
    return "\n".join([*map(plain, paths[:PATHS_SHOWN]), *more])
