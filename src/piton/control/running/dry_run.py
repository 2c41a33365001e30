"""`--dry-run`: a walk through a graph with given outputs. Nothing runs or is stored."""

import re
import time
from collections import Counter
from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict, replace

from piton.control.graph_source import Source
from piton.control.running import partial_runs
from piton.control.running.drive import Progress, Watch
from piton.control.running.start import Start
from piton.control.verbs.send import command_for
from piton.control.views.run_reader import Status
from piton.errors import NotFound, Refused, did_you_mean
from piton.execution.attempt import answers
from piton.execution.commands import exit_message
from piton.formats import load_plan
from piton.graph.config import Agent
from piton.graph.expressions import as_text
from piton.graph.model import Graph, Node
from piton.graph.results import Failure, Result, Usage, failed
from piton.kernel import commands as cmd
from piton.kernel.apply import begin
from piton.kernel.apply.instances import repair_of
from piton.kernel.approvals import all_nodes
from piton.kernel.decide import decide, next_alarm
from piton.kernel.events import Author, Created
from piton.kernel.state import Instance, State
from piton.kernel.views import node_view, run_view

_STUB = Author("stub", "dry run")
_LONG_FORM = {"output", "exit_code", "score"}
_NOTHING = object()
_ITEM = re.compile(r"\[[^\]]*\]")
_ANSWERS = dict.fromkeys(("yes", "true", "approve", "approved"), True)
_ANSWERS |= dict.fromkeys(("no", "false", "deny", "denied"), False)


class Stubs:
    """Node or item -> its output, `{output, exit_code}`, or `{each: [...]}` for one launch each."""

    def __init__(self, given: dict[str, Any], state: State) -> None:
        known = all_nodes(state.root.plan)
        known |= {f"{path}/repair": repair_of(n) for path, n in known.items() if n.repair}
        picks = [f"{path}/pick" for path, n in known.items() if n.pick.how in ("gate", "person")]
        known |= {path: Node(path, "agent") for path in picks}
        for name in given:
            node = known.get(name) or known.get(_ITEM.sub("", name))
            if node is None:
                raise NotFound(
                    f'the stubs name "{name}", which is no node.{did_you_mean(name, known)}'
                )
            if node.traits.body in (None, "graph"):
                raise Refused(
                    f'the stubs name "{name}", which does no work of its own. Stub the nodes '
                    f'before it, or those of an inner graph as "{name}/NODE".'
                )
        self._given = given
        self._used: Counter[str] = Counter()

    def next(self, instance: Instance) -> Any:
        stub = self._given.get(instance.address, self._given.get(instance.path, _NOTHING))
        if isinstance(stub, dict) and stub.keys() == {"each"}:
            stub = stub["each"]
        elif not instance.node.traits.judges:
            return stub
        if not (isinstance(stub, list) and stub):
            return stub
        self._used[instance.address] += 1
        return stub[min(self._used[instance.address], len(stub)) - 1]

    def has_more(self, instance: Instance) -> bool:
        """Whether its next launch gets another stub than its last."""
        stub = self._given.get(instance.address, self._given.get(instance.path))
        each = stub.get("each") if isinstance(stub, dict) else None
        return isinstance(each, list) and self._used[instance.address] < len(each)

    def require_items(self, state: State) -> None:
        """A mistyped item would pass by default. It is known only once its map has opened."""
        seen = {*state.nodes, *(old.address for old in state.history)}
        for name in self._given:
            for item in _ITEM.finditer(name):
                items, address = state.children.get(name[: item.start()]), name[: item.end()]
                if items is not None and address not in seen:
                    hint = did_you_mean(address, items)
                    raise NotFound(f'the stubs name "{address}", which is no item.{hint}')


def check_options(source: Source, inputs: dict[str, Any], options: Start) -> None:
    """Refuse an option, such as `--until`, that the real run would refuse."""
    if options.any_given or options.only:
        state = _begun(source, inputs, options, now := time.time())
        for command in options.commands(state, _STUB):
            decide(state, command, now)


def _begun(source: Source, inputs: dict[str, Any], options: Start, now: float) -> State:
    # No agent is asked, so none need be installed.
    config = replace(
        source.config, only="stub", agents=source.config.agents | {"stub": Agent("stub")}
    )
    created = Created(
        "dry-run", "", source.graph, config, "", inputs=inputs, source=source.name, at=now
    )
    return begin(replace(created, only=partial_runs.targets(source.graph, options.only)), "")


def walk(
    source: Source,
    inputs: dict[str, Any],
    given: dict[str, Any],
    options: Start,
    watch: Watch | None = None,
) -> Status:
    """A node with no stub passes, a gate accepts, and a person says yes."""
    now = time.time()
    state = _begun(source, inputs, options, now)
    stubs = Stubs(given, state)
    commands = [*options.commands(state, _STUB), cmd.Tick()]
    while commands:
        events = [event for command in commands for event in decide(state, command, now)]
        if watch:
            watch(events, Progress(state))
        commands = _replies(state, stubs)
        if not commands and not state.settled:
            now, commands = next_alarm(state, now) or now, [cmd.Tick()]
    stubs.require_items(state)
    nodes = {address: node_view(state, instance) for address, instance in state.nodes.items()}
    return Status(**asdict(run_view(state)), nodes=nodes)


def _replies(state: State, stubs: Stubs) -> list[cmd.Command]:
    if state.launches:
        results = []
        for number, launch in state.launches.items():
            instance, task = launch.instance, launch.event.task
            if number in state.launches_to_stop:
                results.append((number, Result("interrupted")))
            elif task == "poll":
                results.append((number, _poll_result(instance, stubs)))
            elif task == "reconcile":
                results.append((number, _result(instance.node, {"exit_code": 10})))
            else:
                result = _result(instance.node, stub := stubs.next(instance))
                if instance.node.pick.how == "run":
                    result = replace(result, score=_score(instance.node, stub))
                if instance.node.id in instance.frame.plan.planned_by:
                    result = replace(result, plan=_plan(state, result.output))
                results.append((number, replace(result, usage=Usage(cost_usd=0.0))))
        return [cmd.Tick(tuple(results))]
    for instance in state.waiting.values():
        if instance.request and instance.request.reason == "approval":
            said = stubs.next(instance) if instance.node.kind == "approve" else True
            approved = True if said is _NOTHING else _ANSWERS.get(str(said).lower())
            if approved is None:
                raise Refused(f'the stub of "{instance.address}" must be yes or no.')
            return [cmd.Answer(instance.address, approved, by=_STUB)]
        if instance.waits_for("signal") or instance.node.kind == "ask":
            return [_sent(state, instance, stubs.next(instance))]
    return []


def _sent(state: State, instance: Instance, stub: Any) -> cmd.Send:
    """With no stub, an `ask` takes its default, or else its first choice."""
    address, node = instance.address, instance.node
    stub = node.default if stub is _NOTHING else stub
    if stub is UNSET:
        return cmd.Send(address, next(iter(node.choices), ""), value=None, by=_STUB)
    return command_for(state, cmd.Send(address, as_text(stub), by=_STUB))


def _poll_result(instance: Instance, stubs: Stubs) -> Result:
    result = _result(instance.node, stubs.next(instance))
    if result.failure is None or stubs.has_more(instance):
        return result
    # With this exit code the `wait` does not try again, which it could otherwise do for ever.
    return Result("failed", Failure("timeout", "with its stub, its check never passes"), 127)


def _plan(state: State, stub: Any) -> Graph:
    """With no stub, the plan is one node that does nothing."""
    return Graph((Node("planned"),)) if stub is None else load_plan(stub, state.config)


def _score(node: Node, stub: Any) -> float:
    score = stub.get("score", 0) if isinstance(stub, dict) else 0
    if type(score) not in (int, float):
        raise Refused(f'the stub of "{node.id}" has the score {as_text(score)}. Give a number.')
    return float(score)


def _result(node: Node, stub: Any) -> Result:
    code = 0
    if isinstance(stub, dict) and stub and _LONG_FORM.issuperset(stub):
        code, stub = stub.get("exit_code", 0), stub.get("output", _NOTHING)
    output = None if stub is _NOTHING else stub
    if type(code) is not int:
        raise Refused(f'the stub of "{node.id}" has the exit_code {as_text(code)}. Give a number.')
    if code:
        return Result("failed", Failure("exit", exit_message(code)), code, output)
    if stub is _NOTHING:
        verdict = "accept" if node.kind == "gate" else next(iter(node.routes), None)
        return Result(
            "passed",
            None,
            0,
            {"verdict": verdict} if node.kind == "gate" else None,
            verdict=verdict,
        )
    if node.kind != "gate" and node.schema is None and not node.routes:
        return Result("passed", None, 0, output)
    if node.kind == "gate" and isinstance(output, str):
        output = {"verdict": output}
    if node.kind == "gate" and isinstance(output, dict):
        output = {"reasons": ["the stub says so"]} | output
    try:
        output, verdict = answers.parse_answer(node, as_text(output))
    except answers.BadAnswer as problem:
        return failed("output", f"its stub {problem}")
    return Result("passed", None, 0, output, verdict=verdict)
