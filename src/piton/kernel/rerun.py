"""Retry, rewind and amend: which instances run again, and why."""

from typing import Any

from msgspec.structs import replace

from piton.errors import Refused
from piton.graph.expressions import ExpressionError
from piton.graph.fingerprint import changed_fields, digest
from piton.graph.inputs import variable
from piton.graph.model import Frozen, Graph, Node
from piton.graph.plan import Plan
from piton.graph.render import items_of
from piton.kernel import events as ev
from piton.kernel.advance import ONLY
from piton.kernel.amendments import (
    amended_limits,
    gained_authority,
    mentions,
    reads_inputs,
    renamed_effects,
)
from piton.kernel.approvals import all_nodes
from piton.kernel.commands import Rerun
from piton.kernel.decision import Decision
from piton.kernel.expression_values import names
from piton.kernel.loops import latest_review
from piton.kernel.proofs import stale_proofs
from piton.kernel.retire import Retirement
from piton.kernel.state import ENDED, Frame, Instance, State

_INSIDE = {"for_each", "the inner graph"}


class Effect(Frozen, frozen=True, omit_defaults=False):
    """What a retry, rewind or amendment does to a run. `rerun` gives the reason for each node."""

    kept: tuple[str, ...]
    rerun: dict[str, str]
    added: tuple[str, ...]
    dropped: tuple[str, ...]
    # After `rewind --files`: the checkpoint of the files as they were, and the paths put back.
    saved: str | None = None
    restored: tuple[str, ...] = ()
    # Those of `restored` that were not there before, so they are deleted.
    deleted: tuple[str, ...] = ()


class RerunPlan:
    """Works out a `Rerun` without changing anything, and refuses one that is not allowed."""

    def __init__(self, state: State, command: Rerun) -> None:
        self.state, self.command = state, command
        self.retirement = Retirement(state)
        self.added: list[str] = []
        self.dropped: list[Instance] = []
        self._relisted: dict[Instance, Node] = {}
        if command.expect_revision not in (None, state.revision):
            raise Refused(
                f"the run is at revision {state.revision}, not {command.expect_revision}: someone "
                "has amended it since. Look at it again with `piton status`, then redo your edit."
            )
        self.amended = self._amend(command.graph) if command.graph else None
        self._choose()
        self.retired = self.retirement.close()
        for instance in self.dropped:
            self.retired.pop(instance, None)
        self._partly = set(self.retirement.partly(self.retired))
        # Items of a map that opens again, which its new list does not hold or may not.
        self._unlisted: dict[Instance, str] = {}
        for owner, node in self._relisted.items():
            if owner.address in self._partly:
                self._compare_items(owner, node)
        self._refuse_running()
        # A run that was cancelled with no node left to cancel is reopened all the same.
        self._retires = bool(self.retired or (state.halt and state.ended and command.failed))
        self.idle = not self._retires and self.amended is None

    def replaced(self) -> set[str]:
        """The addresses whose instances stop counting, those inside others included."""
        return self._partly.union(
            one.address
            for instance in (*self.retired, *self.dropped, *self._unlisted)
            if instance.address not in self._partly
            for one in (instance, *self.state.within(instance))
        )

    def effect(self) -> Effect:
        gone = self.replaced()
        kept = tuple(
            a for a, i in self.state.nodes.items() if i.status == "passed" and a not in gone
        )
        rerun = {instance.address: why for instance, why in (self.retired | self._unlisted).items()}
        return Effect(kept, rerun, tuple(self.added), tuple(i.address for i in self.dropped))

    def carry_out(self, decision: Decision) -> None:
        command = self.command
        if self._retires:
            why: Any = "amend" if self.amended else "rewind" if command.rewind else "retry"
            nodes = tuple(instance.address for instance in self.retired)
            partly = self.retirement.partly(self.retired)
            event = ev.Retired(why, nodes, partly, by=command.by, at=decision.now)
            decision.emit(self._with_advice(event) if command.rewind else event)
        if self.amended:
            decision.emit(replace(self.amended, at=decision.now))

    def _with_advice(self, event: ev.Retired) -> ev.Retired:
        """A rewound agent is told the person's reason, and what the latest review found."""
        by, rewound = self.command.by, self.command.rewind
        if by.person and by.reason:
            event = replace(event, targets=rewound, comment=by.reason)
        later = [one for one in self.retired if one.address not in rewound]
        if review := latest_review(self.state, later):
            ran = (one for one in self.retired if one.status in ("passed", "failed"))
            event = replace(event, body=tuple(one.address for one in ran), feedback=review)
        return event

    def _choose(self) -> None:
        state, command = self.state, self.command
        for address in command.rewind:
            instance = _retirable(state, address)
            if is_out_of_retries(state, instance):
                raise _out_of_retries(state, instance)
            self.retirement.add(instance, "you asked for it")
        named = [_retirable(state, address) for address in command.retry]
        for instance in named:
            if not _needs_retry(instance) and not any(map(_needs_retry, state.within(instance))):
                raise Refused(
                    f'"{instance.address}" is {instance.status}, so there is nothing to retry. '
                    "To run it again all the same, use `piton rewind`."
                )
        pool = [one for instance in named for one in (instance, *state.within(instance))]
        if command.failed or command.required:
            pool = list(state.nodes.values())
        self._retry([instance for instance in pool if self._is_retried(instance)])
        if command.failed and state.settled and state.settled.reason == "unproven":
            for instance in stale_proofs(state):
                self.retirement.add(instance, "the files changed after it passed", alone=True)
        for address, path in command.stale.items():
            self.retirement.add(state.nodes[address], f"{path}, which it reads, has changed")

    def _is_retried(self, instance: Instance) -> bool:
        if instance.role in ("repair", "pick") or not _needs_retry(instance):
            return False
        if instance.role == "candidate":
            # If another has passed, only the choice among them is still to be made.
            owner = next(self.state.around(instance))
            passed = any(one.status == "passed" for one in self.state.inside(owner.address))
            if (
                owner.winner
                or not self._is_retried(owner)
                or (passed and instance.status == "failed")
            ):
                return False
        if self.command.failed or self.command.retry:
            return True
        return not any(one.node.optional for one in (instance, *self.state.around(instance)))

    def _retry(self, failing: list[Instance]) -> None:
        state = self.state
        spent = [instance for instance in failing if is_out_of_retries(state, instance)]
        leaves = [i for i in failing if not state.children.get(i.address) or not i.is_container]
        other_work = self.amended or self.command.rewind
        if spent and (self.command.retry or (len(spent) == len(leaves) and not other_work)):
            raise _out_of_retries(state, spent[0])
        for instance in failing:
            if not is_out_of_retries(state, instance):
                why = "it was cancelled" if instance.status == "cancelled" else "it failed"
                unpicked = instance.has_candidates and not instance.winner
                self.retirement.add(instance, why, partly=instance.is_container or unpicked)

    def _refuse_running(self) -> None:
        if self.command.restart:
            return
        gone = self.replaced() - self._partly
        for launch in self.state.launches.values():
            instance = launch.instance
            if not instance.retired and instance.address in gone:
                raise Refused(
                    f'"{instance.address}" is running, and this would replace it. '
                    "Wait until it ends, or pass --restart to stop it."
                )

    def _amend(self, graph: Graph) -> ev.Amended | None:
        state, command = self.state, self.command
        old, new = state.root.plan, Plan(graph)
        config = command.config if command.config and command.by.person else state.config
        inputs = state.root.inputs if command.inputs is None else command.inputs
        if digest([graph, config, inputs]) == digest([old.graph, state.config, state.root.inputs]):
            return None
        cap = state.limits.amends
        if cap is not None and state.revision > cap:
            raise Refused(
                f"limits.amends is {cap}, and they are all used. Start a new run with --fresh, "
                f"or have a person raise it: `piton limit {state.created.run} amends={cap + 1}`."
            )
        limits = amended_limits(state.limits, old.graph.limits, graph.limits)
        if not command.by.person and (gain := gained_authority(state, new, limits)):
            raise Refused(f"this amendment {gain}, which only a person may do.")
        edited = {k for k, v in state.root.inputs.items() if digest(inputs.get(k, v)) != digest(v)}
        self._compare(state.root, new, edited)
        self._add_newly_needed(new)
        before, after = all_nodes(old), all_nodes(new)
        guarded = tuple(
            p for p, n in after.items() if p in before and before[p].risky and not n.risky
        )
        doubted = renamed_effects(state, before, after)
        variables = None if command.variables == state.variables else command.variables
        return ev.Amended(graph, config, limits, inputs, guarded, command.by, doubted, variables)

    def _add_newly_needed(self, new: Plan) -> None:
        """An edit may make a target of `--only` need a node that was left out."""
        for target in self.state.created.only:
            for step in new.leading_to(target):
                instance = self.state.nodes.get(step.node.id)
                if instance and instance.cause == ONLY:
                    self.retirement.add(instance, f'"{target}" now needs it')

    def _compare(self, frame: Frame, new: Plan, inputs: set[str]) -> None:
        state, old = self.state, frame.plan
        added = [frame.prefix + name for name in new.steps if name not in old.steps]
        self.added += added
        declared = [variable(name) for name in old.graph.inputs.keys() ^ new.graph.inputs.keys()]
        regoaled = old.graph.goal != new.graph.goal
        for name, step in old.steps.items():
            instance = state.at(frame, step)
            if name not in new.steps:
                self.dropped.append(instance)
                self.retirement.add(instance, "it was removed")
                continue
            node, inner = new.steps[name].node, new.steps[name].inner
            fields = changed_fields(step.node, node)
            if regoaled and node.traits.has_prompt:
                fields.append("the goal")
            if (inputs and reads_inputs(node, inputs)) or mentions(node, declared):
                fields.append("an input")
            if instance.status == "failed" and node.optional != step.node.optional:
                fields.append("optional")
            if step.criterion and added:
                fields.append("the graph")
            if not fields:
                continue
            why = f"{', '.join(fields)} changed"
            same_inputs = (
                not (inner and step.inner) or inner.graph.inputs == step.inner.graph.inputs
            )
            still_map = (node.for_each is None) == (step.node.for_each is None)
            if not (_INSIDE.issuperset(fields) and same_inputs and still_map):
                self.retirement.add(instance, why)
                continue
            items = state.inside(instance.address) if instance.is_map else []
            for holder in (instance, *items):
                if inner and "the inner graph" in fields and holder.address in state.frames:
                    self._compare(state.frames[holder.address], inner, set())
                    if holder.status in ENDED:
                        self.retirement.add(holder, why, partly=True)
            if "for_each" in fields or instance.status != "running":
                self.retirement.add(instance, why, partly=True)
            if "for_each" in fields:
                self._relisted[instance] = node

    def _compare_items(self, owner: Instance, node: Node) -> None:
        old = {item.address: item for item in self.state.inside(owner.address)}
        try:
            items = items_of(node, names(self.state, owner))
        except ExpressionError:
            self._unlisted |= dict.fromkeys(old.values(), "its list is not known yet")
            return
        for label, value in items:
            was = old.pop(f"{owner.address}[{label}]", None)
            if was is None:
                self.added.append(f"{owner.address}[{label}]")
            elif was.item != value:
                self._unlisted[was] = "its item changed"
        self.dropped += old.values()


def _retirable(state: State, address: str) -> Instance:
    instance = state.find(address)
    if instance.role == "repair":
        raise Refused(f'"{address}" runs only when its node fails. Name "{instance.parent}".')
    if instance.role in ("candidate", "pick"):
        raise Refused(f'"{address}" is part of a `best_of`. Name "{instance.parent}".')
    return instance


def _needs_retry(instance: Instance) -> bool:
    if instance.request:
        return instance.request.reason in ("conflict", "verdict")
    return instance.status in ("failed", "cancelled") and not instance.handled


def is_out_of_retries(state: State, instance: Instance) -> bool:
    cap = state.limits.retries
    ran_and_failed = instance.status == "failed" and bool(instance.launches)
    return ran_and_failed and cap is not None and state.counters["retries", instance.address] >= cap


def _out_of_retries(state: State, instance: Instance) -> Refused:
    cap = state.limits.retries or 0
    return Refused(
        f'"{instance.address}" has exhausted limits.retries ({cap}). Amend the node, or have a '
        f"person raise the cap: `piton limit {state.created.run} retries={cap + 1}`."
    )
