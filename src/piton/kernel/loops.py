"""Sending work back: `back` and `repair`."""

from collections.abc import Iterable, Iterator

from piton.graph.expressions import as_text, condition
from piton.graph.model import Back
from piton.graph.plan import Loop, between
from piton.graph.results import Failure, Result
from piton.kernel import events as ev
from piton.kernel.apply import describe
from piton.kernel.decision import Decision
from piton.kernel.expression_values import Outcome, names, output_if_readable
from piton.kernel.retire import Retirement
from piton.kernel.state import Instance, State

OUTPUT_CHARS = 4000


def triggered(
    state: State, sender: Instance, failure: Failure | None, result: Result | None
) -> list[tuple[int, Loop]]:
    """The loops whose conditions hold, caps apart. Raises ExpressionError."""
    own = Outcome(state, sender, "failed" if failure else "passed", result)
    if sender.node.kind == "gate":
        by_default = result is not None and result.verdict == "revise"
    else:
        by_default = failure is not None
    return [
        (index, loop)
        for index, loop in enumerate(sender.step.loops)
        if (
            by_default
            if loop.back.condition is None
            else condition(loop.back.condition, names(state, sender, own))
        )
    ]


def has_rounds(state: State, sender: Instance, index: int, loop: Loop) -> bool:
    return state.counters[f"loop {index}", sender.address] < loop.back.max


def send_back(decision: Decision, sender: Instance, index: int, loop: Loop) -> None:
    """Start a new round of a loop whose sender has just ended."""
    state = decision.state
    labels = _named_items(state, sender)
    ids = _named_targets(loop.back, labels)
    targets = [state.nodes[sender.frame.prefix + name] for name in ids]
    # Of several, one that was skipped is a branch that was not chosen, and has no work to mend.
    targets = [target for target in targets if target.status != "skipped"] or targets
    steps = between([target.step for target in targets], [sender.step])
    body = [state.at(sender.frame, step) for step in sorted(steps, key=lambda step: step.index)]
    retirement = Retirement(state)
    # A name that fits no item may be a typo, so then everything goes back.
    if isinstance(loop.back.to, str) and 0 < len(labels) == len(_items(state, targets[0], labels)):
        for member in list(body):
            if items := _items(state, member, labels):
                retirement.spare_children(member)
                body += items
    for member in body:
        retirement.add(member, "it was sent back")
    retired = retirement.close()
    findings = _findings(state, sender)
    decision.emit(
        ev.Retired(
            "loop",
            tuple(instance.address for instance in retired),
            retirement.partly(retired),
            sender.address,
            index,
            targets[0].address,
            tuple(member.address for member in body),
            "" if _only_goes_on(sender) else findings,
            round_note=findings if _only_goes_on(sender) else "",
            targets=tuple(target.address for target in targets[1:]),
            resets=tuple(_inner_caps(state, loop, body)),
            at=decision.now,
        )
    )


def run_repaired(decision: Decision, instance: Instance) -> None:
    """Start a new round of a node whose repair has passed."""
    failure, address = instance.failure, instance.address
    assert failure
    decision.end(instance, "failed", failure, final=False)
    decision.emit(
        ev.Retired(
            "repair",
            (address,),
            sender=address,
            target=address,
            body=(address,),
            feedback=f"{describe(failure)}\nA repair has run since then.",
            at=decision.now,
        )
    )


def latest_review(state: State, retired: Iterable[Instance]) -> str:
    """What the last gate or loop to fail among these instances found. Empty if none failed."""
    failed = (one for one in retired if one.failure or one.waits_for("verdict"))
    senders = [one for one in failed if one.node.kind == "gate" or one.step.loops]
    return _findings(state, max(senders, key=lambda one: one.finished)) if senders else ""


def _named_targets(back: Back, named: list[str]) -> list[str]:
    """The nodes that a loop goes back to: those of a list that the verdict names, else all."""
    known = [name for name in back.targets if name in named]
    return known if known and set(named) == set(known) else list(back.targets)


def _inner_caps(state: State, loop: Loop, body: list[Instance]) -> Iterator[tuple[str, str]]:
    """The used caps inside a loop that hold for one round of it, as (counter, address).

    Only a strictly smaller loop is inside another, so no two loops can reset each other for ever.
    """
    for member in body:
        for one in (member, *state.within(member)):
            caps = [
                f"loop {index}"
                for index, inner in enumerate(one.step.loops)
                if inner.back.per_round
                and (one.frame is not member.frame or inner.body < loop.body)
            ]
            if one.node.repair and one.node.repair.per_round:
                caps.append("repairs")
            yield from ((cap, one.address) for cap in caps if state.counters[cap, one.address])


def _only_goes_on(sender: Instance) -> bool:
    """Whether a loop fires with nothing wrong, as one through a list of tasks does."""
    return not (sender.failure or sender.verdict or sender.node.kind == "gate")


def _findings(state: State, sender: Instance) -> str:
    """What the next round is told of why the sender sent the work back."""
    did = "began another round" if _only_goes_on(sender) else "sent the work back"
    said = f'"{sender.address}" {did}'
    if sender.failure:
        return f"{said}: {describe(sender.failure)}"
    output = output_if_readable(state, sender)
    text = "" if output is None else as_text(output)
    if len(text) > OUTPUT_CHARS:
        text = f"({len(text) - OUTPUT_CHARS:,} characters left out) {text[-OUTPUT_CHARS:]}"
    return text and f"{said}: {text}"


def _named_items(state: State, sender: Instance) -> list[str]:
    """The items that a verdict names. Each gate of a map names its own item by not accepting."""
    if sender.is_map:
        items = [item for item in state.inside(sender.address) if item.failing and item.verdict]
        return [item.address[len(sender.address) + 1 : -1] for item in items]
    output = output_if_readable(state, sender) if sender.verdict else None
    named = output.get("items") if isinstance(output, dict) else None
    return [str(label) for label in named] if isinstance(named, list) else []


def _items(state: State, owner: Instance, labels: list[str]) -> list[Instance]:
    addresses = (f"{owner.address}[{label}]" for label in labels if owner.is_map)
    return [state.nodes[address] for address in addresses if address in state.nodes]
