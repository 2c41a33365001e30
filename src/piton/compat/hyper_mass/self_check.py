"""The self-check of Hyper Mass. A broken rule is an error, and doubtful wording a warning."""

import re
from collections.abc import Iterator
from itertools import combinations, product

from piton.compat.checks import quote
from piton.compat.edges import cycle, reach
from piton.compat.hyper_mass.definition import MARKERS, Definition, Task, is_outside, run_folder
from piton.errors import did_you_mean
from piton.graph.scopes import overlap
from piton.graph.validate.problems import Fault

# A command in backticks, a path, a file name, or a word for a command's result.
_NAMES_EVIDENCE = re.compile(r"`.+`|\S/\S|\w\.[A-Za-z]|\b(exit|pass|print|return)|종료|통과", re.I)
_NAMES_COMMAND = re.compile(r"`.+`|test|build|make\b|check|lint|\bexit", re.I)


def check(definition: Definition) -> Iterator[Fault]:
    tasks = definition.nodes
    if len(tasks) > definition.caps.nodes:
        yield Fault(
            f"the graph has {len(tasks)} nodes, and the cap is {definition.caps.nodes}. "
            "Split the work into another run, or raise caps.nodes.",
            ("nodes",),
        )
        return
    if len(high := [task.id for task in tasks if task.tier == "high"]) > 1:
        yield Fault(f"only one node may have the tier high, not {', '.join(high)}.", ("nodes",))
    needs = {task.id: task.depends_on for task in tasks}
    seen = set()
    for index, task in enumerate(tasks):
        if task.id in seen:
            yield _at(index, task, "id", "is a duplicate. Rename or remove one.")
        seen.add(task.id)
        for name in task.depends_on:
            if name not in needs:
                fault = f'depends on "{name}", which does not exist.{did_you_mean(name, needs)}'
                yield _at(index, task, "dependsOn", fault)
        yield from _check_task(definition, index, task)
    if path := cycle(needs):
        yield Fault(f"the nodes depend on each other in a cycle: {' -> '.join(path)}.", ("nodes",))
        return
    if len(last := definition.last) > 1:
        yield Fault(
            "one final verification node must depend on every other, but nothing depends on "
            f"{', '.join(task.id for task in last)}. Add the others to the verifier's dependsOn.",
            ("nodes",),
        )
    yield from _check_writes(tasks, needs)


def warnings_for(definition: Definition) -> Iterator[Fault]:
    """Warnings about a definition that has passed `check`."""
    if re.search(r"[.!?。]\s+[A-Z가-힣]", definition.goal):
        yield Fault("the goal should be one sentence.", ("goal",))
    for index, criterion in enumerate(definition.success_criteria):
        if not _NAMES_EVIDENCE.search(criterion):
            message = f"the criterion {quote(criterion)} seems to name no command or file."
            yield Fault(message, ("success_criteria", index))
    for key in definition.stray_caps:
        known = "The caps are nodes, concurrency, retries and amends."
        yield Fault(f'the cap "{key}" is ignored. {known}', ("caps", key))
    tasks = definition.nodes
    needs = {task.id: task.depends_on for task in tasks}
    for index, task in enumerate(tasks):
        yield from _task_warnings(index, task)
        behind = reach([task.id], needs)
        for other in tasks:
            if other.handoff in task.reads and other.id not in behind:
                fault = f'reads the handoff of "{other.id}", but does not depend on it.'
                yield _at(index, task, "reads", fault)
    verifier = definition.last[0]
    index = tasks.index(verifier)
    if len(tasks) == 1:
        yield _at(index, verifier, "id", "verifies its own work. Add a node that depends on it.")
    changes = any(set(task.writes) != {task.handoff} for task in tasks)
    if changes and not _NAMES_COMMAND.search(verifier.sections["VERIFY"]):
        yield _at(index, verifier, "prompt", "should name the real test or build under VERIFY.")


def _check_task(definition: Definition, index: int, task: Task) -> Iterator[Fault]:
    if task.tier != "low" and not task.reason.strip():
        yield _at(index, task, "tier", f'has the tier {task.tier}, so it needs a "reason".')
    folder = run_folder(definition.key)
    handoff = f"{folder}/nodes/{task.id}.md"
    if task.handoff != handoff:
        yield _at(index, task, "handoff", f'must have the handoff "{handoff}".')
    elif handoff not in task.writes:
        yield _at(index, task, "writes", f'must list its handoff "{handoff}" in writes.')
    for path in task.writes:
        if path.startswith(f"{folder}/") and path not in (handoff, task.handoff):
            fault = f'writes "{path}". In the run\'s folder it may write only its own handoff.'
            yield _at(index, task, "writes", fault)
    if missing := [f"{marker}:" for marker in MARKERS if marker not in task.sections]:
        yield _at(index, task, "prompt", f"lacks {', '.join(missing)} in its prompt.")
    for path, key in re.findall(r"(\.hyper/mass/([a-z0-9-]+)/nodes/[\w-]+\.md)", task.prompt):
        if key != definition.key:
            yield _at(index, task, "prompt", f'names "{path}", a handoff of another run.')


def _check_writes(tasks: tuple[Task, ...], needs: dict[str, tuple[str, ...]]) -> Iterator[Fault]:
    behind = {task.id: reach([task.id], needs) for task in tasks}
    for (_, one), (index, other) in combinations(enumerate(tasks), 2):
        if one.id in behind[other.id] or other.id in behind[one.id]:
            continue
        pairs = product(other.writes, one.writes)
        if shared := next((pair for pair in pairs if overlap(pair[:1], pair[1:])), None):
            fault = (
                f'writes "{shared[0]}", and "{one.id}", which can run at the same time, writes '
                f'"{shared[1]}". Order or merge the two, or narrow their writes.'
            )
            yield _at(index, other, "writes", fault)


def _task_warnings(index: int, task: Task) -> Iterator[Fault]:
    sections = task.sections
    if tuple(sections) != MARKERS:
        yield _at(index, task, "prompt", f"should have its markers in order: {', '.join(MARKERS)}.")
    if any(task.handoff not in sections[marker] for marker in ("DELIVERABLE", "SCOPE")):
        fault = "should give the whole path of its handoff under DELIVERABLE and SCOPE."
        yield _at(index, task, "prompt", fault)
    if any(approach not in task.prompt for approach in task.solution_space):
        yield _at(index, task, "prompt", "should list its solutionSpace in its prompt.")
    for key, paths in (("reads", task.reads), ("writes", task.writes)):
        for path in filter(is_outside, paths):
            fault = f'{key} "{path}", which is outside the repository and is not watched.'
            yield _at(index, task, key, fault)


def _at(index: int, task: Task, key: str, fault: str) -> Fault:
    return Fault(f'node "{task.id}" {fault}', ("nodes", index, key))
