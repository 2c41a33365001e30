"""What a prompt says of how the work came about: who asked for what, and what was tried."""

from collections.abc import Iterator
from contextlib import suppress

from piton.execution.order import LastAttempt, MakerTask
from piton.graph.expressions import ExpressionError, as_text
from piton.graph.plan import reach
from piton.kernel.expression_values import rendered
from piton.kernel.state import Instance, State

# The library's graphs take the user's own words in an input with one of these names.
REQUEST_INPUTS = ("task", "subject")
MOST_TASKS = 8
TASK_CHARS = 6000


def users_request(state: State) -> str:
    declared, given = state.root.plan.graph.inputs, state.root.inputs
    for name in REQUEST_INPUTS:
        if name in declared and given.get(name) not in (None, declared[name].default):
            return _shortened(as_text(given[name]))
    return ""


def makers_tasks(state: State, instance: Instance) -> tuple[MakerTask, ...]:
    """For a gate or `NODE/pick`: what the nodes whose work it judges were asked to do."""
    if instance.role == "pick":
        makers = [next(state.around(instance))]
    elif instance.node.kind == "gate":
        makers = [one for one in _before(state, instance) if _is_maker(one)]
        judged = set(_judged(state, instance, makers))
        makers = [one for one in makers if one in judged or state.comments_on(one)]
    else:
        return ()
    # If there are too many, those that a person has commented on are kept.
    makers.sort(key=lambda one: not state.comments_on(one))
    return tuple(_task_of(state, maker) for maker in makers[:MOST_TASKS])


def last_attempt(state: State, instance: Instance) -> LastAttempt | None:
    """None for a first attempt, and for one that continues the last one's conversation."""
    last = _previous(state, instance)
    if instance.node.kind == "gate" or instance.continues or not (last and last.result):
        return None
    changes = last.result.changes
    discarded = bool(changes and changes.unmerged and last.apart)
    now, before = (instance.node.at_try(max(instance.tries - back, 0)) for back in (0, 1))
    by_another = (now.use, now.tier) != (before.use, before.tier)
    return LastAttempt(last.result, discarded, by_another)


def _previous(state: State, instance: Instance) -> Instance | None:
    """The instance that holds the result of the last attempt at this same work."""
    if instance.result:
        return instance
    # A loop that only goes on has new work, and a candidate's last round may not be the one kept.
    sent_back = instance.feedback or state.comments_on(instance)
    earlier = state.history_at.get(instance.address)
    return earlier[-1] if earlier and sent_back and instance.role != "candidate" else None


def _before(state: State, instance: Instance) -> Iterator[Instance]:
    for step in sorted(reach(instance.step.needs, lambda s: s.needs), key=lambda s: s.index):
        earlier = state.at(instance.frame, step)
        yield from (earlier, *state.within(earlier))


def _is_maker(one: Instance) -> bool:
    has_own_task = one.role in ("node", "item") and not one.is_map
    return has_own_task and one.node.kind in ("agent", "turn") and one.result is not None


def _judged(state: State, gate: Instance, makers: list[Instance]) -> list[Instance]:
    """Those that the gate can send back, or else that changed files, or else that it needs."""
    looped, needs = {step for loop in gate.step.loops for step in loop.body}, set(gate.step.needs)
    return (
        [one for one in makers if any(at.step in looped for at in (one, *state.around(one)))]
        or [one for one in makers if _changed_files(one)]
        or [one for one in makers if one.step in needs]
    )


def _changed_files(maker: Instance) -> bool:
    return bool(maker.result and maker.result.changes and maker.result.changes.files)


def _task_of(state: State, maker: Instance) -> MakerTask:
    body = maker.node.body
    with suppress(ExpressionError):
        body = rendered(state, maker).body
    text, comments = _shortened(as_text(body)), state.comments_on(maker)
    return MakerTask(maker.address, text, comments, read_only=maker.node.scope == ())


def _shortened(text: str) -> str:
    text, half = text.strip(), TASK_CHARS // 2
    return text if len(text) <= TASK_CHARS else f"{text[:half]}\n[...]\n{text[-half:]}"
