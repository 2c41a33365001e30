"""The candidates of a `best_of`, side by side."""

from piton.control.views.run_reader import RunReader
from piton.graph.expressions import as_text
from piton.graph.model import Frozen
from piton.kernel import events as ev
from piton.kernel.candidates import number_of
from piton.kernel.state import Instance, State
from piton.kernel.views import NodeView, node_view


class Candidate(Frozen, frozen=True, omit_defaults=False):
    # What a person or a gate answers to pick it.
    number: str
    # Its agent and tier, such as "codex, high". Empty for a command.
    agent: str
    node: NodeView


class Comparison(Frozen, frozen=True, omit_defaults=False):
    candidates: list[Candidate]
    # The winner's address, and a reason such as "its patch is the smallest".
    winner: str | None
    why: str
    # For `pick: {gate}`: the reasons that the gate gave.
    gate_said: str


def comparison(run: RunReader, state: State, instance: Instance) -> Comparison | None:
    """For a `best_of` node, or the gate or question that picks for it, in the latest round."""
    owner = state.nodes.get(instance.parent or "") if instance.role == "pick" else instance
    if owner is None or instance.retired or not owner.has_candidates:
        return None
    candidates = [
        Candidate(number_of(one), _agent(state, one), node_view(state, one))
        for one in state.inside(owner.address)
        if one.role == "candidate"
    ]
    events = (entry.event for entry in run.events(node=owner.address)) if owner.winner else ()
    reasons = [event.why for event in events if isinstance(event, ev.Picked)]
    why = reasons[-1] if reasons else ""
    said = gate_reasons(state.nodes.get(f"{owner.address}/pick"))
    return Comparison(candidates, owner.winner, why, said) if candidates else None


def gate_reasons(pick: Instance | None) -> str:
    """What the gate that picked a winner said, apart from the winner's number."""
    output = pick.result.output if pick and pick.role == "pick" and pick.result else None
    said = output.items() if isinstance(output, dict) else ()
    return " ".join(as_text(value) for key, value in said if key != "route")


def _agent(state: State, candidate: Instance) -> str:
    node = candidate.node.at_try(candidate.tries)
    name = (candidate.fallback or state.config.agent_name(node)) if node.uses_model else None
    return ", ".join(str(part) for part in (name, node.tier) if part)
