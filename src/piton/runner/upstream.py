"""What a node is told of earlier nodes, and which of their files it relies on."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from piton.execution.attempt.launch_files import read_record
from piton.execution.order import Expected, Order, Upstream
from piton.execution.outputs import tail
from piton.folder import RunFolder
from piton.graph.expressions import ExpressionError
from piton.graph.plan import reach
from piton.graph.render import node_reads
from piton.graph.results import Result
from piton.graph.scopes import covers
from piton.kernel.candidates import number_of
from piton.kernel.expression_values import rendered
from piton.kernel.state import Instance, State

# A prompt has no room for more results than this.
MOST_UPSTREAM = 200
LARGE_MAP = 100
COMMAND_CHARS = 2000


def upstream(folder: RunFolder, state: State, instance: Instance) -> tuple[Upstream, ...]:
    """The results for a prompt: the needs', and for a gate all earlier changes and checks too."""
    gate = instance.node.kind == "gate"
    quoted = {path[1] for path in _reads(instance) if path[2:3] == ("output",)}
    sources = list(direct_sources(state, instance))
    found = dict.fromkeys(sources)
    if gate:
        ancestors = reach([instance.step], lambda step: step.needs) - {instance.step}
        for step in sorted(ancestors, key=lambda step: step.index):
            earlier = state.at(instance.frame, step)
            found |= dict.fromkeys(filter(_has_facts, (earlier, *_within(state, earlier))))
    inside = (one for source in sources for one in _within(state, source))
    found |= dict.fromkeys(filter(_is_command, inside))
    # What earlier rounds changed is still in the files, so it is part of the work to judge.
    earlier_rounds: dict[str, list[Upstream]] = {}
    replaced = (old for one in found for old in state.history_at.get(one.address, ()))
    for old in replaced if gate else ():
        changes = old.result.changes if old.result else None
        if old.result and changes and changes.files and not (changes.unmerged and old.apart):
            entry = Upstream(
                f"{old.address}#{old.take}",
                old.node.kind,
                "replaced",
                Result("passed", changes=changes, tests=old.result.tests),
            )
            earlier_rounds.setdefault(old.address, []).append(entry)

    def present(one: Instance) -> Upstream:
        # The output of a map holds those of its items.
        shown = one.node.id in quoted or (one.role == "item" and next(state.around(one)) in found)
        entry = Upstream(one.address, one.node.kind, one.status, one.result, shown)
        return _with_command(entry, folder, state, one) if _is_command(one) else entry

    return tuple(
        entry
        for i in list(found)[:MOST_UPSTREAM]
        for entry in (*earlier_rounds.get(i.address, ()), present(i))
    )


def candidates(state: State, pick: Instance) -> tuple[Upstream, ...]:
    """The work among which `NODE/pick` chooses. Each is named by its number alone."""
    return tuple(
        Upstream(number_of(one), one.node.kind, one.status, one.result)
        for one in state.inside(str(pick.parent))
        if one.role == "candidate" and one.status == "passed"
    )


def _within(state: State, instance: Instance) -> Iterator[Instance]:
    """Without the candidates of a `best_of`: the winner's result is its parent's."""
    return (one for one in state.within(instance) if one.role not in ("candidate", "pick"))


def _is_command(instance: Instance) -> bool:
    return instance.node.kind == "run" and not instance.is_map and bool(instance.launches)


def _with_command(entry: Upstream, folder: RunFolder, state: State, instance: Instance) -> Upstream:
    """Add the command and its last lines. They go in the order, so a remote worker has them too."""
    body = instance.node.body
    if not isinstance(body, str):
        with suppress(ExpressionError):
            body = rendered(state, instance).body
    command = body if isinstance(body, str) else shlex.join(body)
    entry = replace(entry, command=command[:COMMAND_CHARS])
    for launch in reversed(state.nodes.get(instance.winner or "", instance).launches):
        order = read_record(folder, launch, Order)
        if order is None or order.purpose == "work":
            # The launch's log ends with what the checks printed, so such a node keeps a copy.
            own = folder.attempt(launch) / "stderr"
            errors = own if instance.node.check else folder.stderr(launch)
            return replace(entry, stdout=tail(folder.stdout(launch)), stderr=tail(errors))
    return entry


def expected(state: State, instance: Instance) -> tuple[Expected, ...]:
    """The files that an instance's needs recorded as evidence, which must not have changed."""
    if not state.files or instance.cleanup or instance.role == "repair":
        return ()
    # Once a launch of its own has begun work, the instance may have changed these files itself.
    last = instance.failures[-1] if instance.failures else None
    if instance.result and not (last and last.kind == "evidence"):
        return ()
    named = {path[1] for path in _reads(instance)} & instance.frame.plan.steps.keys()
    sources = [
        *direct_sources(state, instance),
        *(state.nodes[instance.frame.prefix + name] for name in sorted(named)),
    ]
    at_work = [
        c.paths for other, c in state.claims.scoped.items() if other is not instance and c.paths
    ]
    found = {
        evidence.name: Expected(maker.address, evidence)
        for source in sources
        for maker in _makers(state, source, instance)
        if maker.result
        for evidence in maker.result.evidence
        if state.files.get(evidence.name, (None,))[0] is maker
        and not any(covers(paths, evidence.name) for paths in at_work)
    }
    return tuple(found.values())


def _makers(state: State, source: Instance, reader: Instance) -> tuple[Instance, ...]:
    """Whose files to check. After a large map, only a later map's first item checks them all."""
    large = source.is_map and len(state.children.get(source.address, ())) > LARGE_MAP
    if large and reader.role == "item" and reader.position[-1]:
        namesake = state.nodes.get(
            source.address + reader.address.removeprefix(reader.parent or "")
        )
        return (namesake, *_within(state, namesake)) if namesake else ()
    return (source, *_within(state, source))


def direct_sources(state: State, instance: Instance) -> Iterator[Instance]:
    """Its needs, and theirs where a need does no work of its own."""
    steps = reach(
        instance.step.needs,
        lambda step: () if step.node.traits.does_work or step.inner else step.needs,
    )
    for step in sorted(steps, key=lambda step: step.index):
        if step.node.kind != "join":
            yield state.at(instance.frame, step)


def _reads(instance: Instance) -> list[tuple[str, ...]]:
    return [path for path in node_reads(instance.node) if path[0] == "nodes" and len(path) > 1]


def _has_facts(instance: Instance) -> bool:
    """Whether it has evidence or changes to show. A read-only node's empty diff is neither."""
    result = instance.result
    return bool(result and (result.evidence or (result.changes and instance.scope != ())))
