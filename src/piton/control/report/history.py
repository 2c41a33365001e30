"""The parts of a report that only the events hold: actions, decisions, recoveries and spend."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.control.report.model import Action, Decision, Recovery, Spend
from piton.execution.commands import command_text
from piton.graph.expressions import ExpressionError
from piton.graph.results import Result, Usage
from piton.kernel import events as ev
from piton.kernel.expression_values import rendered
from piton.kernel.state import Instance, State

_OUTCOMES = {"passed": "done", "failed": "failed", "unstarted": "not_done"}
# Channels on which Piton answers itself.
_AUTOMATIC = ("kernel", "command")


class History:
    """One pass over a run's events."""

    def __init__(self, state: State, events: Iterable[ev.Event]) -> None:
        self._state = state
        self._instances = {(i.address, i.take): i for i in (*state.history, *state.nodes.values())}
        self.results: dict[Instance, list[Result]] = defaultdict(list)
        self.actions: list[Action] = []
        self.decisions: list[Decision] = []
        self.recoveries: list[Recovery] = []
        # Each node that was taken over, with the name of the person who did it.
        self.by_hand: set[tuple[str, str]] = set()
        self.imports: list[ev.Imported] = []
        # The paths that changed outside the run -> the number of the last event that says so.
        self.outside: dict[str, int] = {}
        # The questions that took their default.
        self.defaulted: set[Instance] = set()
        self._usage: dict[str | None, list[Usage]] = defaultdict(list)
        self._started: dict[int, ev.Started] = {}
        # By address: the last failure, the last approval, and the place of the last action.
        self._failed: dict[str, str] = {}
        self._asked: dict[str, tuple[ev.Action, ...]] = {}
        self._approved: dict[str, tuple[ev.Action, ev.Author]] = {}
        self._allowed: dict[str, ev.Author] = {}
        self._acted: dict[str, int] = {}
        self._attempts: dict[Instance, int] = {}
        for seq, event in enumerate(events, 1):
            self.decisions += decisions_in(event)
            if isinstance(event, ev.NodeEvent):
                self._on_node(seq, event, self._instances[event.node, event.take])
            elif isinstance(event, ev.Retired):
                self._on_retired(event)
            elif isinstance(event, ev.Allowed):
                self._allowed |= dict.fromkeys(event.nodes, event.by)
            elif isinstance(event, ev.Imported):
                self.imports.append(event)
            elif isinstance(event, ev.Compared) and event.outside:
                self.outside |= dict.fromkeys(event.changed, seq)
                for address in event.rechecks:
                    self._recover(event, address, "recheck")

    def spend(self) -> Iterator[Spend]:
        for model, usages in self._usage.items():
            costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
            yield Spend(
                model=model,
                launches=len(usages),
                tokens=sum(usage.tokens for usage in usages),
                cost_usd=sum(costs) if len(costs) == len(usages) else None,
            )

    def _on_node(self, seq: int, event: ev.NodeEvent, instance: Instance) -> None:
        address = event.node
        match event:
            case ev.Ready() if event.attempt > self._attempts.get(instance, 1):
                self._attempts[instance] = event.attempt
                self._recover(event, address, "attempt")
            case ev.Waiting() if event.request.reason == "repair":
                self._recover(event, address, "repair")
            case ev.Waiting():
                self._asked[address] = event.request.actions
            case ev.Answered() if event.approved:
                self._approved |= {one.node: (one, event.by) for one in self._asked[address]}
            case ev.Started():
                self._started[seq] = event
                if event.by_hand:
                    self.by_hand.add((address, event.by_hand))
                elif event.fallback and event.task == "work":
                    after = f"fallback = {event.fallback}"
                    self.recoveries.append(
                        Recovery(node=address, kind="fallback", after=after, at=event.at)
                    )
                if instance.node.risky and event.task in ("work", "open"):
                    self._act(event, instance)
            case ev.Finished():
                self._on_finished(event, instance)
            case ev.Sent() if event.by.channel == "timeout":
                self.defaulted.add(instance)
            case ev.Resolved():
                self._settle(address, "done" if event.done else "not_done")
                if event.by.channel == "command":
                    self._recover(event, address, "reconcile")
            case ev.Ended():
                self._failed[address] = event.failure.message if event.failure else ""

    def _on_finished(self, event: ev.Finished, instance: Instance) -> None:
        result, address = event.result, event.node
        started = self._started.pop(event.launch)
        self.results[instance].append(result)
        if result.usage or (started.provider and result.outcome in ("passed", "lost")):
            self._usage[result.model].append(result.usage or Usage())
        if event.task not in ("work", "accept"):
            return
        failure = result.failure
        self._failed[address] = failure.message if failure else ""
        timed_out = failure is not None and failure.kind == "timeout"
        self._settle(address, "unknown" if timed_out else _OUTCOMES.get(result.outcome, "unknown"))
        if failure and failure.kind == "quota":
            self._recover(event, address, "quota")
        elif result.outcome in ("lost", "interrupted") and instance.launches[-1] != event.launch:
            self._recover(event, address, result.outcome)

    def _on_retired(self, event: ev.Retired) -> None:
        if event.why == "loop" and event.sender:
            self._recover(event, event.sender, "loop")
        elif event.why == "proof":
            self._recover(event, event.nodes[0], "proof")
        elif event.why == "files":
            self._recover(event, event.nodes[0], "ask")
        elif event.why == "retry":
            partly = set(event.partly)
            for address in event.nodes:
                if self._failed.get(address) and address not in partly:
                    self._recover(event, address, "retry")

    def _recover(self, event: ev.Event, node: str, kind: Any) -> None:
        after = self._failed.get(node, "")
        self.recoveries.append(Recovery(node=node, kind=kind, after=after, at=event.at))

    def _act(self, event: ev.Started, instance: Instance) -> None:
        node = instance.node
        # An approval holds the action as it was rendered. Without one it is rendered again,
        # unless the values that went into it have been replaced.
        if not instance.retired:
            with suppress(ExpressionError):
                node = rendered(self._state, instance)
        command, targets = command_text(node.body), node.targets
        by = self._allowed.get(instance.path)
        if approval := self._approved.pop(instance.address, None):
            command, targets, by = approval[0].text, approval[0].targets, approval[1]
        elif by is None and instance.address in self._acted:
            before = self.actions[self._acted[instance.address]]
            command, targets, by = before.command, before.targets, ev.Author(before.allowed_by)
        self._acted[instance.address] = len(self.actions)
        self.actions.append(
            Action(
                node=instance.address,
                access=node.authority,
                command=command,
                targets=targets,
                outcome="running",
                allowed_by=by.name if by else "",
                at=event.at,
            )
        )

    def _settle(self, address: str, outcome: Any) -> None:
        if (index := self._acted.get(address)) is None:
            return
        # Leave to run it again does not undo an action that was seen to happen.
        if self.actions[index].outcome != "done":
            self.actions[index] = replace(self.actions[index], outcome=outcome)


def decisions_in(event: ev.Event) -> Iterator[Decision]:
    by: ev.Author | None = getattr(event, "by", None)
    verb, text = _verb(event) if by and by.channel not in _AUTOMATIC else (None, "")
    if by and verb:
        yield Decision(
            verb=verb,
            node=event.node if isinstance(event, ev.NodeEvent | ev.Signalled) else None,
            text=text,
            by=by.name,
            channel=by.channel,
            reason=by.reason,
            at=event.at,
        )


def _verb(event: ev.Event) -> tuple[str | None, str]:
    match event:
        case ev.Answered():
            return "approve" if event.approved else "deny", ""
        case ev.Resolved():
            return "resolve", "--done" if event.done else "--redo"
        case ev.Sent() | ev.Signalled():
            return "send", event.text
        case ev.Overruled():
            return "overrule", event.verdict
        case ev.Retired(why="revise"):
            return "revise", f"{', '.join(event.targets)}: {event.comment}"
        case ev.TakenOver():
            return "takeover", ""
        case ev.Submitted():
            return "submit", ""
        case ev.Allowed():
            return "allow", ", ".join(event.nodes)
        case ev.Limited():
            return "limit", msgspec.json.encode(event.limits).decode()
        case ev.Retired() if event.why in ("retry", "rewind"):
            return event.why, ", ".join(event.nodes)
        case ev.Amended():
            return "amend", ""
        case ev.Halted() if event.why == "cancelled":
            return "cancel", ""
        case ev.Paused() if not event.steps:
            return "pause", ""
    return None, ""
