"""Which nodes notice an edit to the inputs, and what an edit may do to limits and authority."""

from msgspec.structs import replace

from piton.graph.expressions import reads
from piton.graph.model import Limits, Node
from piton.graph.plan import Plan, reach
from piton.graph.render import node_reads
from piton.kernel.state import State
from piton.kernel.state.budget import BUDGETS


def reads_inputs(node: Node, inputs: set[str]) -> bool:
    """Whether a node can tell that one of these inputs has changed. Any command can."""
    if node.traits.runs_code or node.check:
        return True
    sources = [node.condition, *(back.condition for back in node.back)]
    paths = node_reads(node).union(*(reads(source) for source in sources if source))
    named = any(path[0] == "inputs" and (len(path) < 2 or path[1] in inputs) for path in paths)
    return named or (node.for_each is not None and "inputs" in str(node.for_each))


def mentions(node: Node, variables: list[str]) -> bool:
    """A new or removed input reruns only the commands that name it: most come with a new node."""
    return any(name in str((node.body, node.check)) for name in variables)


def amended_limits(now: Limits, old: Limits, new: Limits) -> Limits:
    """An edit may change a budget, but can only tighten the caps on retries and amendments."""
    edits = {n: getattr(new, n) for n in BUDGETS if getattr(new, n) != getattr(old, n)}
    for name in ("retries", "amends"):
        caps = [cap for cap in (getattr(now, name), getattr(new, name)) if cap is not None]
        if getattr(new, name) != getattr(old, name):
            edits[name] = min(caps, default=None)
    return replace(now, **edits)


def gained_authority(state: State, new: Plan, limits: Limits) -> str | None:
    """The authority that an amendment would take for itself."""
    old = state.root.plan
    for name in BUDGETS:
        before, after = getattr(state.limits, name), getattr(limits, name)
        if before is not None and (after is None or after > before):
            return f"raises limits.{name}"
    if old.graph.sandbox and not new.graph.sandbox:
        return "turns the sandbox off"
    if state.brief and state.brief.verdict in ("wanted", "not_ready") and not new.graph.brief:
        return "drops the brief that the graph demands"
    return _bypassed(old, new)


def _bypassed(old: Plan, new: Plan) -> str | None:
    for name, step in old.steps.items():
        now = new.steps.get(name)
        if step.inner and now and now.inner and (found := _bypassed(step.inner, now.inner)):
            return found
        if step.node.kind not in ("approve", "ask"):
            continue
        held = {later.node.id for later in reach([step], lambda s: s.dependents)} & new.steps.keys()
        if now and _how_asked(now.node) == _how_asked(step.node):
            # A new `join` could let a node run although the answer was no.
            same = (s for s in reach([now], lambda s: s.dependents) if _same_join(old, s.node))
            held -= {later.node.id for later in same}
        if held:
            what = "approval" if step.node.kind == "approve" else "answer to"
            return f'lets "{min(held)}" run without the {what} "{name}"'
    return None


def _how_asked(node: Node) -> tuple[object, ...]:
    return node.kind, node.condition, node.default


def _same_join(old: Plan, node: Node) -> bool:
    return (
        node.join == "all" or node.id not in old.steps or old.steps[node.id].node.join == node.join
    )


def renamed_effects(state: State, old: dict[str, Node], new: dict[str, Node]) -> tuple[str, ...]:
    """The paths in an amended graph that may be a started `once` node under another address.

    An effect is remembered by address, and a new name or a `for_each` changes the address.
    """
    # Other formats are amended by a list of additions and removals, which renames nothing.
    if not state.effects.started or state.created.format != "piton":
        return ()
    instances = (*state.history, *state.nodes.values())
    started = {one.path: one.node.body for one in instances if state.effects.has_started(one)}
    started |= {path: old[path].body for path in state.effects.renamed if path in old}
    moved = [body for path, body in started.items() if path not in new or new[path].body != body]
    # A node that is renamed and edited at once cannot be told from a new one.
    dropped = any(path in old and (path not in new or new[path].inner) for path in started)

    def is_in_doubt(path: str, node: Node) -> bool:
        if path in started:
            return path not in old or _maps_around(old, path) != _maps_around(new, path)
        if path in old and old[path].body == node.body:
            return False
        return node.body in moved or (dropped and node.once and path not in old)

    work = (path for path, node in new.items() if node.traits.does_work)
    return tuple(path for path in work if is_in_doubt(path, new[path]))


def _maps_around(nodes: dict[str, Node], path: str) -> list[bool]:
    """For a node and each inner graph that holds it, whether it has a `for_each`."""
    ends = [at for at, mark in enumerate(f"{path}/") if mark == "/"]
    return [nodes[path[:end]].for_each is not None for end in ends]
