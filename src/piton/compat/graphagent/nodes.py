"""Tasks as Piton nodes: prompts with their values, conditions, schemas and replan turns."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from piton.compat.checks import quote
from piton.compat.graphagent import expressions
from piton.compat.graphagent.ancestry import ancestry_of
from piton.compat.graphagent.expressions import Comparison, Source
from piton.compat.graphagent.folders import prompt_folders
from piton.compat.graphagent.prompts import FAN_OUT, REVIEW_CONTRACTS, TEMPLATES
from piton.compat.graphagent.reviews import (
    check_reporting,
    check_reviews,
    is_reviewer,
    reviewed_node,
)
from piton.compat.graphagent.schemas import enforced_only, verdicts_of
from piton.compat.graphagent.tasks import Problems, Task
from piton.compat.node_ids import node_id
from piton.errors import did_you_mean
from piton.formats.config import load_config
from piton.formats.document import read_text
from piton.formats.tree import Unreadable
from piton.graph.expressions import literal
from piton.graph.model import Node

# GraphAgent does not stop a node at its timeout. It tells the parent, and gives up at the 20th.
TIMEOUT_PERIODS = 20
_LONGEST_TIMEOUT = 2.0**31 - 1
READERS = ("explore", "plan")
# Workers that need no role of their own: a block's or a template's words say what they do.
_PLAIN_WORKERS = ("plan", "verify")
_PLACEHOLDER = re.compile(r"\{\{([^{}]+)\}\}")
# An object in a sample of code, such as style={{color: "red"}}.
_CODE = re.compile(r"""["']?[\w-]+["']?\s*:.+""", re.DOTALL)


def replan_turn_of(node: str) -> str:
    """The id of the turn that holds a node's dependents back while its parent replans."""
    return f"{node}--replan"


def timeout_for(task: Task) -> float:
    return min(task.timeout_ms * TIMEOUT_PERIODS / 1000, _LONGEST_TIMEOUT)


class NodeBuilder:
    """Checks a file's tasks among those that a run keeps, and compiles them."""

    def __init__(
        self, tasks: Sequence[Task], kept: Mapping[str, Task], problems: Problems, *, deep: bool
    ) -> None:
        self._tasks, self._problems = tasks, problems
        self._known = {**kept, **{task.id: task for task in tasks}}
        self._ancestry = ancestry_of(tasks, kept, problems)
        self._folders = prompt_folders(problems.document.path)
        self._agents = load_config(Path.cwd()).agents
        self._may_replan = {task.id for task in tasks if _can_ask_for_replan(task)}
        self._skippable: set[str] = set()
        for task in map(self._known.__getitem__, self._ancestry.order):
            needs = task.depends_on
            if task.conditions or (needs and self._skippable.issuperset(needs)):
                self._skippable.add(task.id)
        check_reviews(tasks, self._known, self._ancestry, problems, deep=deep)
        check_reporting(tasks, self._known, problems)

    def nodes(self, may_replan: Sequence[str] = ()) -> list[Node]:
        """`may_replan` names the kept nodes that may yet ask for a replan. Raises InvalidGraph."""
        self._may_replan.update(may_replan)
        nodes = []
        for task in self._tasks:
            nodes.append(self._agent(task))
            if task.id in self._may_replan:
                nodes.append(self._replan_turn(task))
        self._problems.stop_on_errors()
        return nodes

    def _agent(self, task: Task) -> Node:
        turns = [replan_turn_of(need) for need in task.depends_on if need in self._may_replan]
        needs = tuple(map(node_id, (*task.depends_on, *turns)))
        reader = task.worker in READERS
        node = Node(
            node_id(task.id),
            "agent",
            self._prompt(task),
            title="" if task.name == task.id else task.name,
            needs=needs,
            join="any" if len(needs) > 1 else "all",
            condition=" and ".join(self._condition(task, c) for c in task.conditions) or None,
            optional=not task.required,
            timeout=timeout_for(task),
            effect="once",
            schema=self._schema(task),
            shared=not reader,
            use=self._role(task),
            tier="high" if task.required or is_reviewer(task) else "medium",
            tools=("shell",) if reader else None,
            notify=task.reports,
            notify_every=timeout_for(task) / TIMEOUT_PERIODS,
            cwd=task.workspace and literal(task.workspace),
        )
        if task.packages_of is None:
            return node
        # Piton runs items whose `writes` overlap one after the other, and checks what each changes.
        items = expressions.packages_of(self._known[task.packages_of])
        return replace(node, for_each=items, writes=(_as_template("item.write_set"),), shared=False)

    def _replan_turn(self, task: Task) -> Node:
        asked = Comparison(Source(task.id, ("verdict",)), "==", "replan")
        text = (
            f"Node {quote(task.id)} asks for a replan. Write a replan file and apply it with "
            "`piton amend`. To go on with the plan as it is, hand in your reason instead."
        )
        return Node(
            node_id(replan_turn_of(task.id)),
            "turn",
            literal(text),
            needs=(node_id(task.id),),
            condition=expressions.test(asked, task, may_be_absent=not task.required),
        )

    def _role(self, task: Task) -> str | None:
        if task.worker in self._agents:
            return task.worker
        if task.worker not in _PLAIN_WORKERS and not is_reviewer(task):
            message = (
                f"no agent {quote(task.worker)} is configured, so the default agent stands in."
                f"{did_you_mean(task.worker, self._agents)} To give it instructions, add it "
                "under [agents] in .piton/config.toml."
            )
            self._problems.warn(message, *task.where, "worker_type")
        return None

    def _may_be_absent(self, source: Task, reader: Task) -> bool:
        runs_without = reader.depends_on != (source.id,) and source.id in self._skippable
        return runs_without or not source.required

    def _condition(self, task: Task, text: str) -> str:
        opening, where = f"the condition of {task.subject}", (*task.where, "condition")
        comparison = expressions.read_condition(text, self._known)
        if comparison is None:
            fault = f'{opening} is not one comparison, such as a.output.verdict == "PASS"'
            self._problems.warn(f"{fault}, so the node will fail.", *where)
            return expressions.failure(f"{fault}.")
        (name, path), _, value = comparison
        if name not in task.depends_on and not task.from_block:
            advice = did_you_mean(name, task.depends_on) or ' Add it to "depends_on".'
            message = f"{opening} reads {quote(name)}, which is not one of its dependencies."
            self._problems.error(message + advice, *where)
            return "false"
        if path is None:
            message = f"{opening} finds nothing, since its path does not begin with {name}.output."
            self._problems.warn(message, *where)
        if isinstance(value, str) and re.search(r"&&|\|\||[=!]=", value):
            message = f"{opening} is one comparison, so all of {quote(value)} counts as its value."
            self._problems.warn(message, *where)
        source = self._known[name]
        return expressions.test(comparison, source, self._may_be_absent(source, task))

    def _schema(self, task: Task) -> dict[str, Any] | None:
        dropped: set[str] = set()
        schema: dict[str, Any] | None = enforced_only(task.schema, dropped)
        if dropped:
            message = (
                f"the schema of {task.subject} has keywords that GraphAgent does not enforce, "
                f"so they are ignored: {', '.join(sorted(dropped))}."
            )
            self._problems.warn(message, *task.where, "output_schema")
        if schema is None or not (writer := reviewed_node(task, self._known)):
            return schema
        name, fingerprint = "implementation_fingerprint", ("fingerprint",)
        fields, needed = schema.get("properties", {}), schema.get("required", [])
        if not (isinstance(fields, dict) and isinstance(needed, list)):
            return schema  # not a schema at all, which the check of the graph reports
        echo = {"const": _as_template(expressions.value_of(self._known[writer], fingerprint))}
        needed = needed if name in needed else [*needed, name]
        return schema | {"type": "object", "required": needed, "properties": fields | {name: echo}}

    def _prompt(self, task: Task) -> str:
        bound, used = self._bindings(task), set()
        template = self._template(task)
        if template is None:
            return _as_template(
                expressions.failure(f"there is no template {quote(task.prompt_id)}.")
            )
        written, text = list[str](), ""
        # Text and placeholders alternate.
        for index, piece in enumerate(_PLACEHOLDER.split(template)):
            name = piece.strip()
            if index % 2 == 0:
                text += piece
            elif task.static.get(name) is not None:
                text += _as_text(task.static[name])
            elif name not in bound and _CODE.fullmatch(name):
                text += "{{" + piece + "}}"
                message = f"{quote(name)} in the prompt of {task.subject} is no name, so it stays."
                self._problems.warn(message, *task.where, "prompt_template")
            else:
                written += literal(text), _as_template(self._placeholder(task, name, bound))
                text = ""
                used.add(name)
        parts = ["".join((*written, literal(text))).strip()]
        if task.packages_of:
            parts.append(f"{FAN_OUT['package']}\n{_as_template('item | tojson(indent=2)')}")
        elif task.fan_out:
            parts.append(literal(FAN_OUT["writer"].format(packages=quote(task.depends_on[-1]))))
        if task.review:
            parts.append(REVIEW_CONTRACTS[task.review.phase])
        # Piton shows every agent the results of its needs, which is all that the default binds.
        for name in task.mapping or ():
            if name in bound and name not in used:
                label = literal(f"Input {json.dumps(name, ensure_ascii=False)}:")
                parts.append(f"{label}\n{_as_template(self._text(task, bound[name], None))}")
        return "\n\n".join(parts)

    def _placeholder(self, task: Task, name: str, bound: dict[str, Source]) -> str:
        opening = f"the placeholder {quote(name)} of {task.subject}"
        if name in bound and name not in task.static:
            return self._text(task, bound[name], f"{opening} is null.")
        names = [*task.static, *(task.depends_on if task.mapping is None else task.mapping)]
        where = (*task.where, "prompt_template")
        advice = did_you_mean(name, names) or ' Bind it in "input" or "input_mapping".'
        if name in task.static:
            self._problems.warn(f"{opening} is null, so the node will fail.", *where)
        elif task.prompt_id:
            self._problems.warn(f"{opening} has no value, so the node will fail.{advice}", *where)
        elif name not in names:
            self._problems.error(f"{opening} has no value.{advice}", *where)
        return expressions.failure(f"{opening} has no value.")

    def _text(self, task: Task, mapped: Source, on_null: str | None) -> str:
        source = self._known[mapped.node]
        return expressions.text_of(
            source, mapped.path or (), self._may_be_absent(source, task), on_null
        )

    def _bindings(self, task: Task) -> dict[str, Source]:
        if task.mapping is None:
            return {need: Source(need, ()) for need in task.depends_on}
        bound = {}
        for name, text in task.mapping.items():
            source = expressions.read_source(text, self._known)
            if source.node not in self._known:
                fault = f"there is no such node.{did_you_mean(source.node, self._known)}"
            elif source.path is None:
                fault = "a source is NODE, NODE.output or NODE.output.FIELD."
            elif not self._ancestry.precedes(source.node, task.id):
                fault = 'that node does not come before it. Add it to "depends_on".'
            else:
                bound[name] = source
                continue
            message = f"{task.subject} maps {quote(name)} to {quote(text)}, but {fault}"
            self._problems.error(message, *task.where, "input_mapping", name)
        return bound

    def _template(self, task: Task) -> str | None:
        """None if its file is missing, which GraphAgent finds out only when the node starts."""
        name, where = task.prompt_id, (*task.where, "prompt_template", "id")
        if name is None:
            return task.prompt
        try:
            if re.search(r"[/\\\0]", name) or len(name.encode()) > 200:
                raise Unreadable("an id is the name of a file, without its folder or .md.")
            for file in (folder / f"{name}.md" for folder in self._folders):
                if file.exists():
                    return read_text(file)
        except Unreadable as error:
            message = f"{task.subject} cannot use the template {quote(name)}: {error.message}"
            self._problems.error(message, *where)
            return None
        if name not in TEMPLATES:
            message = (
                f"there is no template {quote(name)}, so {task.subject} will fail."
                f"{did_you_mean(name, TEMPLATES)} Write {self._folders[0] / name}.md."
            )
            self._problems.warn(message, *where)
        return TEMPLATES.get(name)


def _can_ask_for_replan(task: Task) -> bool:
    return task.reports and "replan" in verdicts_of(task.schema, if_free=["replan"])


def _as_template(expression: str) -> str:
    return "${{ " + expression + " }}"


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
