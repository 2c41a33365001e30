"""A rejecting review is a passed node, so a run can be complete although its work was refused."""

from piton.compat.graphagent.schemas import verdicts_of
from piton.compat.graphagent.values import quoted
from piton.graph.expressions.syntax import spell
from piton.graph.model import Graph
from piton.graph.plan import Plan, Step, reach

UNRESOLVED = "unresolved_reviews"


def outputs_of(graph: Graph) -> dict[str, str]:
    """The reviews that did not accept, and that no later review has replaced."""
    reviews = dict.fromkeys(step for step in Plan(graph).steps.values() if _is_review(step))
    terms = []
    for review in reviews:
        after = reach(review.dependents, lambda step: () if step in reviews else step.dependents)
        later = sorted(step.node.id for step in after if step in reviews)
        name = review.node.id
        tests = [
            f"{_field(name, 'status')} == 'passed'",
            f"{_field(name, 'output', 'verdict')} | default(null) != 'ACCEPT'",
            *(f"{_field(other, 'status')} != 'passed'" for other in later),
        ]
        terms.append(f"{quoted(name)} if {' and '.join(tests)} else null")
    listed = "${{ [" + ", ".join(terms) + "] | select('string') | list }}"
    return {UNRESOLVED: listed} if terms else {}


def _is_review(step: Step) -> bool:
    verdicts = verdicts_of(step.node.schema, if_free=[])
    return "ACCEPT" in verdicts and "REJECT" in verdicts


def _field(node: str, *path: str) -> str:
    return spell(("nodes", node, *path))
