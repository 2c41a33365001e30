"""A checked definition as a Piton graph: an approval, the agents, and a gate on the criteria."""

import re

from piton.compat.hyper_mass.definition import Definition, Task, is_outside
from piton.graph.expressions import literal
from piton.graph.model import Command, Criterion, Graph, Limits, Node

# No Hyper Mass id holds an underscore.
APPROVAL = "run_approval"
VERDICT = "success_criteria"


def to_graph(definition: Definition, language: str | None) -> Graph:
    caps, verifier = definition.caps, definition.last[0]
    opening = [_approval(definition)] if definition.needs_approval else []
    agents = [_agent(definition, task, task is verifier) for task in definition.nodes]
    return Graph(
        nodes=(*opening, *agents, _verdict(definition, verifier)),
        name=_one_line(definition.name) or definition.key,
        goal=definition.goal,
        jobs=caps.concurrency,
        verify=VERDICT,
        criteria=criteria_of(definition),
        # The cap on nodes is on the size of the definition, which the self-check holds it to.
        limits=Limits(retries=caps.retries, amends=caps.amends, high_tier=1),
        justification=({"phase": definition.phase} if definition.phase else {})
        | definition.justification,
        language=language,
    )


def criteria_of(definition: Definition) -> tuple[Criterion, ...]:
    """The criteria that Piton can check itself, besides having them judged."""
    claims = definition.success_criteria
    return tuple(Criterion(claim, run) for claim in claims if (run := _command_in(claim)))


def _approval(definition: Definition) -> Node:
    terms = (
        f"{key}: {definition.justification[key]}" for key in ("approval", "bounds", "rollback")
    )
    question = "\n".join((f"Start this run? {definition.goal}", *terms))
    return Node(APPROVAL, "approve", literal(question))


def _agent(definition: Definition, task: Task, verifies: bool) -> Node:
    parts = [task.prompt]
    checks: list[Command] = []
    if task.kind:
        parts.append(f"Kind of work: {task.kind}.")
    if task.solution_space:
        parts.append(
            "Use one of these approaches, and name it in your handoff exactly as it is written "
            f"here:\n{_bullets(task.solution_space)}"
        )
        names = (word for name in task.solution_space for word in ("-e", literal(name)))
        checks.append(("grep", "-iF", *names, task.handoff))
    if verifies:
        parts.append(
            "You are the final verifier. Check each success criterion yourself. In your handoff, "
            "give for each the command that you ran or the file that you opened, its output as "
            f"it was, and whether the criterion is met:\n{_bullets(definition.success_criteria)}"
        )
    if command := _command_in(task.sections["VERIFY"]):
        checks.append(command)
    # Each node needs it directly, since the roots of an imported run may have passed already.
    approval = (APPROVAL,) if definition.needs_approval else ()
    return Node(
        task.id,
        "agent",
        literal("\n\n".join(parts)),
        title=task.reason,
        needs=(*dict.fromkeys(task.depends_on), *approval),
        tier=task.tier,
        attempts=definition.caps.retries + 1,
        reads=_paths(task.reads),
        writes=_paths(task.writes),
        handoff=task.handoff,
        check=tuple(checks),
    )


def _verdict(definition: Definition, verifier: Task) -> Node:
    """The verifier writes a handoff, which a proof may not. So its verdict is a node of its own."""
    prompt = (
        f"Judge whether every success criterion is met:\n{_bullets(definition.success_criteria)}"
        f"\n\nThe verifier's captured evidence is in {verifier.handoff}. Accept only if captured "
        "output, or a file that you open yourself, shows each criterion to be met. A statement "
        "that it is met is not evidence. In your reasons, name each criterion that is unmet."
    )
    return Node(
        VERDICT,
        "gate",
        literal(prompt),
        needs=(verifier.id,),
        # The one `high` that a run may have is the verifier's own.
        tier="medium" if verifier.tier == "high" else verifier.tier,
        attempts=definition.caps.retries + 1,
    )


def _command_in(prose: str) -> str | None:
    """The command, where prose says no more than that one exits 0. Piton can run that itself."""
    found = re.fullmatch(r"`([^`]+)` (?:exits|must exit)(?: with)?(?: code)? 0\.?", prose.strip())
    return found[1] if found and "${{" not in found[1] else None


def _paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(literal(path) for path in paths if not is_outside(path))


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _bullets(items: tuple[str, ...]) -> str:
    return "\n".join(f"- {' '.join(item.splitlines())}" for item in items)
