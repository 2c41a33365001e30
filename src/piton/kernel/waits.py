"""`ask` and `wait` nodes. Each deadline is in a `Waiting` event, so a crash does not move it."""

import shlex
from typing import Any

from msgspec import UNSET

from piton.errors import Refused, did_you_mean
from piton.graph.expressions import as_text
from piton.graph.model import Wait
from piton.graph.results import Failure, Result
from piton.kernel import commands as cmd
from piton.kernel import events as ev
from piton.kernel.approvals import all_nodes
from piton.kernel.decision import Decision
from piton.kernel.expression_values import rendered
from piton.kernel.flow import finish
from piton.kernel.state import ENDED, Instance, State
from piton.kernel.state.instance import path_of

TIMEOUT = ev.Author("piton", "timeout", "nobody answered in time")
# A shell's exit codes for a command that cannot be run. Trying again would not help.
_CANNOT_RUN = (126, 127)


def begin(decision: Decision, instance: Instance) -> None:
    """Raises ExpressionError."""
    state, now = decision.state, decision.now
    node = rendered(state, instance)
    deadline = None if node.timeout is None else now + node.timeout
    if node.wait is None:
        text = as_text(node.body)
        decision.wait(
            instance, ev.Request("question", text, deadline=deadline, choices=node.choices)
        )
    elif node.wait.every is not None:
        decision.ready(instance, "poll")
    elif node.wait.seconds is not None:
        decision.wait(instance, ev.Request("time", deadline=now + node.wait.seconds))
    elif node.wait.until is not None:
        decision.wait(instance, ev.Request("time", deadline=node.wait.until))
    elif instance.address in state.signals:
        _end(decision, instance, state.signals[instance.address])
    else:
        decision.wait(instance, ev.Request("signal", deadline=deadline))


def deadline_passed(decision: Decision, instance: Instance) -> None:
    node = instance.node
    if instance.waits_for("time"):
        if node.body:
            decision.ready(instance, "poll")
        else:
            _end(decision, instance, None)
    elif node.default is not UNSET:
        _answer(decision, instance, node.default, TIMEOUT)
    else:
        what = "nobody answered" if node.kind == "ask" else "no signal came"
        finish(decision, instance, Failure("timeout", f"{what} in {node.timeout:g}s"))


def poll_failed(decision: Decision, instance: Instance, result: Result) -> None:
    """The command of a `wait` says "not yet"."""
    assert instance.node.wait and instance.node.wait.every is not None
    failure, last = (
        result.failure or Failure("exit", "it failed"),
        instance.gives_up_at or float("inf"),
    )
    if decision.state.is_halted(instance):
        decision.end(instance, "cancelled")
    elif failure.kind == "start" or result.exit_code in _CANNOT_RUN:
        finish(decision, instance, failure)
    elif decision.now >= last:
        message = f"its check still failed after {instance.node.timeout:g}s: {failure.message}"
        finish(decision, instance, Failure("timeout", message, failure.tail))
    else:
        deadline = min(decision.now + instance.node.wait.every, last)
        body = rendered(decision.state, instance).body
        text = f"{body if isinstance(body, str) else shlex.join(body)}: {failure.message}"
        decision.wait(instance, ev.Request("time", text, deadline=deadline))


def takes_signal(state: State, address: str) -> bool:
    """Whether an address is that of a `wait: signal`, even in a map or graph not yet opened."""
    instance = state.nodes.get(address)
    holders = (address[:at] for at, mark in enumerate(address) if mark in "[/")
    parent = next((one for one in reversed(list(holders)) if one in state.nodes), None)
    if instance is None and parent in state.children:
        return False  # Its map or graph is open and has no such member, so this is a typo.
    node = instance.node if instance else all_nodes(state.root.plan).get(path_of(address))
    return node is not None and node.wait == Wait()


def signal(decision: Decision, verb: cmd.Send) -> None:
    instance = decision.state.nodes.get(verb.node)
    if instance and instance.status in ENDED:
        raise Refused(f'"{verb.node}" is {instance.status}, so it waits for no signal.')
    if instance and instance.is_map:
        raise Refused(f'"{verb.node}" has a `for_each`. Name one item, as in {verb.node}[ITEM].')
    _require_in_time(decision, instance)
    decision.emit(ev.Signalled(verb.node, verb.text, verb.by, at=decision.now))
    if instance and instance.waits_for("signal"):
        _end(decision, instance, verb.text)


def answer(decision: Decision, instance: Instance, verb: cmd.Send) -> None:
    """A person answers an `ask`."""
    _require_in_time(decision, instance)
    node, text = instance.node, verb.text.strip()
    if node.choices:
        alike = [choice for choice in node.choices if choice.casefold() == text.casefold()]
        if text not in node.choices and len(alike) != 1:
            raise Refused(
                f'"{text}" is no answer to "{verb.node}".{did_you_mean(text, node.choices)} '
                f"The choices are: {', '.join(node.choices)}."
            )
        _answer(decision, instance, text if text in node.choices else alike[0], verb.by)
    elif node.schema is not None and verb.value is UNSET:
        raise Refused(f'"{verb.node}" takes JSON that meets its schema.')
    else:
        _answer(decision, instance, verb.text if verb.value is UNSET else verb.value, verb.by)


def _require_in_time(decision: Decision, instance: Instance | None) -> None:
    deadline = instance.request.deadline if instance and instance.request else None
    if instance and deadline is not None and deadline <= decision.now:
        raise Refused(
            f'the time to answer "{instance.address}" has run out. Resume the run, and then '
            "`piton rewind` asks again."
        )


def _answer(decision: Decision, instance: Instance, value: Any, by: ev.Author) -> None:
    text = as_text(value)
    decision.emit(ev.Sent(instance.address, instance.take, text=text, by=by, at=decision.now))
    if instance.node.choices:
        _end(decision, instance, text, verdict=text)
    else:
        _end(decision, instance, value)


def _end(decision: Decision, instance: Instance, value: Any, verdict: str | None = None) -> None:
    output, ref = decision.state.large_outputs.keep(value)
    finish(decision, instance, None, result=Result("passed", None, None, output, ref, verdict))
