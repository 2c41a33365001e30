"""The rules for `best_of`, `pick`, and lists in `use` and `tier`."""

from collections.abc import Iterator

from piton.graph.model import Candidate, Graph, Node, Pick
from piton.graph.render import templates_in
from piton.graph.validate.nodes import Reason, command_problem, form_problems
from piton.graph.validate.problems import Fault, quote


def candidate_faults(node: Node) -> Iterator[Fault]:
    # `node_faults` reports these keys on a kind that does not take them.
    if (node.best_of or node.pick.how != "smallest") and node.accepts("best_of"):
        for rest, where in (*_best_of_problems(node), *_pick_problems(node)):
            message = f'node {quote(node.id)}: "{where[0]}" {rest}'
            yield Fault(message, ("nodes", node.id, *where))


def unreached_tries(graph: Graph, node: Node) -> Iterator[Fault]:
    """A warning for a list in `use` or `tier` whose end the node never reaches."""
    tries = node.listed_tries
    if tries > node.attempts and not node.repair and not any(one.back for one in graph.nodes):
        key = "use" if isinstance(node.use, tuple) and len(node.use) == tries else "tier"
        yield Fault(
            f'node {quote(node.id)}: "{key}" lists {tries}, one for each attempt, but the node '
            f"has only {node.attempts}. Add `attempts: {tries}`.",
            ("nodes", node.id, key),
        )


def _best_of_problems(node: Node) -> Iterator[Reason]:
    at = ("best_of",)
    if not node.best_of:
        yield "chooses among candidates, and the node has none. Add `best_of: 3`.", ("pick",)
    elif node.risky or node.once:
        what = f"`access: {node.access}`" if node.risky else "`effect: once`"
        rest = f"does the work several times, which a node with {what} must not."
        yield f"{rest} Move that action to a later node.", at
    elif node.shared:
        yield "gives each candidate its own worktree. Replace `shared` with `writes`.", at
    elif not node.scope:
        yield "compares the files that its candidates change. Add `writes`.", at
    if node.best_of and node.repair:
        rest = "cannot reach the worktrees of `best_of`. To try again, use `attempts`."
        yield rest, ("repair",)
    if node.kind == "run" and any(one != Candidate() for one in node.best_of):
        yield "names agents or tiers, but a command has none. Give a number.", at
    for index, one in enumerate(node.best_of):
        for rest, (key, *_) in form_problems(one):
            yield f'has a "{key}" that {rest}', (*at, index, key)


def _pick_problems(node: Node) -> Iterator[Reason]:
    match node.pick:
        case Pick(how, body) if any(templates_in(body)):
            advice = "Pass the value in `env`." if how == "run" else "Write the question itself."
            yield f"takes no ${{{{ }}}} values. {advice}", ("pick", how)
        case Pick("run", body) if reason := command_problem(body):
            yield f'has a "run" that {reason}', ("pick", "run")
        case Pick("gate", body) if not (isinstance(body, str) and body.strip()):
            yield 'has an empty "gate". Give it a question.', ("pick", "gate")
