"""The rules at the end of a prompt: what the node may change, and how it must answer."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from piton.execution.attempt import plans
from piton.execution.attempt.answers import BLOCKED, UNCHANGED, must_change_files
from piton.execution.attempt.context import Attempt, must_write_handoff
from piton.execution.attempt.prompts.quotes import as_json, listed
from piton.execution.order import HAND_IN, Order
from piton.graph.expressions import as_text
from piton.graph.model import EVERYWHERE

LANGUAGES = {"ko": "Korean", "ja": "Japanese", "zh": "Chinese"}
VERDICT_FORM = 'one JSON object: {"verdict": "...", "reasons": ["..."], "findings": ["..."]}'


def has_no_tools(order: Order) -> bool:
    """A `chat` model gets no rules about files: a small one would answer those, not the task."""
    return order.agent is not None and order.agent.backend == "chat"


def _is_in_users_repository(order: Order) -> bool:
    """Whether the agent may run git in the user's own repository."""
    node, workspace = order.node, Path(order.workspace)
    own_worktree = order.own_worktree or (order.isolation == "node" and bool(node.scope))
    apart = own_worktree or order.isolation == "run"
    if node.kind != "agent" or apart or has_no_tools(order):
        return False
    return any((folder / ".git").exists() for folder in (workspace, *workspace.parents))


def work_rules(order: Order, *, turn: bool) -> Iterator[str]:
    node = order.node
    if turn and node.cwd:
        yield f"Work in {Path(order.workspace, node.cwd)}."
    base = " (paths are from the top of the workspace)" if node.cwd else ""
    if node.scope == () and not has_no_tools(order):
        others = "other " if turn or node.handoff or node.produces else ""
        yield f"Change no {others}files."
    elif node.scope not in (None, (), EVERYWHERE):
        yield f"Change only files that match {listed(node.writes)}{base}. Any other change fails."
    if _is_in_users_repository(order):
        yield (
            "This is the user's own checkout. Unless the task asks for it, leave git's state "
            "alone: do not commit, check out, stash or reset."
        )
    if order.tests:
        yield (
            f"Files that match {listed(order.tests)} are tests. If you change or delete one, or "
            "the test runner's config, your code is also run against the tests as they were, and "
            "a person is asked if it fails them."
        )
    if node.fails_before:
        yield "Your tests must fail on the code as it was before your change. Piton checks that."
    files, task = order.env.get("PITON_FILES"), as_text(node.body)
    if files and (files in task or "PITON_FILES" in task) and not has_no_tools(order):
        yield f"Whatever else these rules say, you may read and write in $PITON_FILES: {files}"
    if must_change_files(node):
        yield f'If no file needs to change, say "{UNCHANGED} why" in your answer.'
    if node.targets:
        yield f"Act on these targets and no others: {listed(node.targets)}."
    if node.produces:
        yield f"These files must exist when you finish{base}: {listed(node.produces)}."
    if must_write_handoff(order):
        yield (
            f"Write a note for those who work after you to {node.handoff}{base}: what you did, "
            "what you decided and what is still open. Write it anew even if it exists."
        )
    if node.kind != "gate":
        for check in node.check:
            command = check if isinstance(check, str) else shlex.join(check)
            yield f"When you finish, Piton runs this check, which must pass: {command}"
    if order.language != "en":
        language = LANGUAGES.get(order.language, f'the language "{order.language}"')
        yield f"Write text for people in {language}. Keep code, JSON keys and set words as given."


def answer_rules(attempt: Attempt, file: Path | None) -> Iterator[str]:
    order, node = attempt.order, attempt.node
    form = answer_format(order)
    if file is not None:
        yield f"Write your answer to {file}." + (form and f" The file must hold only {form}")
        yield HAND_IN + attempt.command_line("submit", order.address, "--resume")
        return
    if form:
        yield f"Answer with nothing but {form}"
    if node.kind != "gate" and not (has_no_tools(order) or order.candidates):
        field = " (in JSON, as the value of any text field)" if node.schema is not None else ""
        yield f'Only if you cannot go on without the user, begin with "{BLOCKED}" and ask{field}.'


def answer_format(order: Order) -> str:
    """The shape that the answer must have. Empty if it is free."""
    node = order.node
    if order.planning and node.schema is None:
        return plans.ANSWER_FORM
    schema = "" if node.schema is None else f"JSON that meets this schema: {as_json(node.schema)}"
    if node.kind == "gate":
        return f"{VERDICT_FORM}.{_items_format(order)}" + (schema and f" It must be {schema}")
    if node.routes:
        route = f'{{"route": NAME}}, where NAME is one of {as_json(node.routes)}'
        return (
            f"{schema}. It must include {route}" if schema else f"text that ends in a line {route}"
        )
    return schema


def _items_format(order: Order) -> str:
    """How a gate sends back only part of the work, where there are parts."""
    backs = order.node.back
    if several := [name for back in backs if not isinstance(back.to, str) for name in back.to]:
        return (
            f" If only some of the nodes {listed(dict.fromkeys(several))} need more work, name "
            'those as "items": ["..."]. Otherwise they all get it back.'
        )
    starts = tuple(f"{back.to}[" for back in backs)
    names = (one.node.rpartition("/")[2] for one in order.upstream if one.status != "replaced")
    if item := next((name for name in names if name.startswith(starts)), None):
        label = item.partition("[")[2].removesuffix("]")
        return (
            f" If only some items need more work, add their labels ({as_json(label)} for "
            f'{as_json(item)}) as "items": ["..."].'
        )
    return ""
