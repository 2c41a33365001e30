"""The reply of a tool that changes a run: the state after a short wait, and the next step."""

import shlex
import time
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from piton.control.run import Run
from piton.control.servers import start_runner
from piton.control.verbs import Outcome
from piton.control.views.pending import ANSWERS, Pending
from piton.control.views.waiting import Mention, Wake
from piton.kernel.events import RunState, Status
from piton.kernel.rerun import Effect
from piton.kernel.views import RunView
from piton.mcp import size_limits

# Well inside the minute after which some clients give a call up.
WAIT = 25.0
Wait = Annotated[
    float, Meta(ge=0, le=600, description="Seconds to wait for the run to end or need attention.")
]
# Turns that are handed out together open one by one, and a caller wants them all.
GATHER_SECONDS = 2.0

_BY_TOOL = {
    "turn": "Do each work order in `pending`, and hand it in with submit.",
    "question": "Answer the question in `pending` with send.",
    "signal": "When what the node in `pending` waits for has happened, tell it with send.",
    "verdict": "Give the gate in `pending` what it lacks with send, or amend the graph.",
}
_TO_POINT_OUT = {
    "tests": "Show `tests` first: the node changed tests, and its code fails the old ones.",
    "changed": "Tell them that the files in `changed` were edited outside this run.",
    "uncommitted": "Tell them that their own files in `uncommitted` could get committed.",
    "not_on_branch": "Tell them that a push leaves out the changes in `not_on_branch`.",
}


class StatusReply(msgspec.Struct, omit_defaults=True, kw_only=True):
    run: str
    state: RunState
    reason: str | None
    detail: str = ""
    next: str
    # For `wait`, which then reports only what came later.
    cursor: int
    revision: int
    # If any are listed, the run is partial: it has only these nodes and what they need.
    only: tuple[str, ...] = ()
    counts: dict[Status, int]
    # None while some agent has not said what it spent.
    cost_usd: float | None
    outputs: dict[str, Any] | None = None
    pending: list[Pending] = []
    failed: list[Mention] = []
    notified: list[Mention] = []
    # What a retry, rewind or amendment did, or in a dry run would do.
    effect: Effect | None = None
    warnings: list[str] = []


def start_and_reply(run: Run, outcome: Outcome, wait: float) -> StatusReply:
    """After a decision: see that the run has a runner, and wait a little for news."""
    # Its own commit is news too, if it leaves the run parked.
    cursor = run.summary().seq - 1
    started = start_runner(run, outcome)
    return status_reply(run, started, cursor, wait if started == outcome else 0)


def status_reply(run: Run, outcome: Outcome, cursor: int = 0, wait: float = 0) -> StatusReply:
    wake = _wait_for_news(run, cursor, wait)
    summary = run.summary()
    if summary.state != wake.state:
        return status_reply(run, outcome, cursor)
    waiting = run.pending(expired=True) if summary.counts.get("waiting") else []
    pending = [request for request in waiting if not request.expired]
    shown = size_limits.within_a_page(pending, size_limits.PAGE_BYTES)
    more = f" next lists all {len(pending)} that are open." if len(shown) < len(pending) else ""
    return StatusReply(
        run=run.id,
        state=summary.state,
        reason=summary.reason,
        detail=summary.detail,
        next=_next(summary, waiting) + more,
        cursor=wake.cursor,
        revision=summary.revision,
        only=summary.only,
        counts=summary.counts,
        cost_usd=summary.cost_usd if summary.cost_known else None,
        outputs=size_limits.fitted(summary.outputs, 2 * size_limits.ITEM_BYTES),
        pending=shown,
        failed=wake.failed,
        notified=wake.notified,
        effect=outcome.effect and size_limits.fitted(outcome.effect, size_limits.ITEM_BYTES),
        warnings=list(outcome.warnings),
    )


def _wait_for_news(run: Run, cursor: int, wait: float) -> Wake:
    deadline = time.monotonic() + wait
    wake = run.wait(cursor, wait)
    deadline = min(deadline, time.monotonic() + GATHER_SECONDS)
    while wake.why == "attention" and wake.state == "RUNNING":
        later = run.wait(wake.cursor, deadline - time.monotonic())
        wake = msgspec.structs.replace(later, notified=wake.notified + later.notified)
    # A runner that is leaving would be in the way of the caller's next tool.
    if wake.state != "RUNNING":
        for _ in run.changes():
            if not run.live or time.monotonic() >= deadline:
                break
    return wake


def _next(run: RunView, waiting: list[Pending]) -> str:
    pending = [request for request in waiting if not request.expired]
    firsts = {(one.reason, one.kind == "ask"): one for one in pending[::-1]}
    steps = [_answer(run.run, one) for one in firsts.values()]
    if run.state == "COMPLETE":
        return "It is done. report says what that proves."
    if run.state == "FAILED" and run.in_doubt:
        command = shlex.join(["piton", "resolve", run.run, run.in_doubt, "--resume"])
        return f"Only the user may say if it had its effect: `{command}`, with --done or --redo."
    if run.state == "FAILED" and run.reason in ("rejected", "exhausted"):
        return (
            "Read node for what was refused. Mend that yourself and retry, or ask the user: "
            f"`piton revise {run.run} NODE COMMENT --resume` gives the agents one more round, and "
            f"`piton approve {run.run} GATE --reason WHY --resume` overrules a gate."
        )
    if run.state == "FAILED":
        return "Read node or logs for what failed, mend the cause, then retry or amend."
    if len(pending) < len(waiting):
        denied = any(one.expired and one.reason == "approval" for one in waiting)
        what = "An approval has expired, which denies it" if denied else "A request has expired"
        steps.append(f"{what}: call resume.")
    elif run.state == "INTERRUPTED" or run.reason in ("paused", "quota"):
        steps.append("resume continues it.")
    elif run.state == "RUNNING":
        steps.append("It goes on in the background: call wait with this cursor.")
    elif run.reason == "budget":
        steps.append(f"Only the user may raise the limit: `piton limit {run.run} NAME=VALUE`.")
    elif run.reason == "brief":
        steps.append("It needs a brief: agree one with the user, and pass it to brief_give.")
    return " ".join(steps) or "Mend what `detail` names, then retry or amend."


def _answer(run: str, request: Pending) -> str:
    if request.reason in _BY_TOOL and request.kind != "ask":
        return _BY_TOOL[request.reason]
    verb, *flags = ANSWERS[request.reason][0]
    command = shlex.join(["piton", verb, run, request.node, *flags, "--resume"])
    notes = [note for field, note in _TO_POINT_OUT.items() if getattr(request, field)]
    if any(finding.stale for finding in request.evidence):
        notes.append("Tell them that the files changed after the `evidence` marked `stale`.")
    theirs = f"It is theirs to answer: `{command}`."
    if request.revise_to:
        revise = shlex.join(["piton", "revise", run, request.node, "COMMENT", "--resume"])
        theirs += f" They can send the work back with `{revise}`."
    return " ".join(["Show the user the request in `pending`.", *notes, theirs])
