"""The fields of a workflow file. Its nodes and its blocks are both read into `Task`s."""

import difflib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from piton.compat import checks
from piton.compat.checks import Fields, Rule, check_fields, quote, raise_faults, subject_of
from piton.errors import Problem, did_you_mean
from piton.formats.document import Document, Where
from piton.graph.expressions.values import is_number
from piton.graph.validate.problems import Fault

DEFAULT_TIMEOUT_MS = 600_000

IDS = checks.list_of(checks.TEXT, "a list of ids ([] for none)")
_RECORDS = Rule(lambda value: isinstance(value, list), "a list").optional
_MAPPING = Rule(
    lambda value: isinstance(value, dict) and all(map(checks.TEXT.accepts, value.values())),
    "a mapping of names to sources, such as {plan: design.output}",
)
_WORKSPACE = checks.matching(r"/[^\0]*", "the absolute path of a git worktree").optional

CONTENT: Fields = {"nodes": _RECORDS, "objective": checks.TEXT.optional, "blocks": _RECORDS}
CONFIG: Fields = {
    "name": checks.TEXT,
    **CONTENT,
    "max_concurrency": checks.integer(1).optional,
    "max_node_replan_attempts": checks.integer(0).optional,
    "max_total_nodes": checks.integer(1).optional,
    "node_defaults": checks.OBJECT.optional,
    "workspace": _WORKSPACE,
}
FLAGS: Fields = {
    "required": checks.BOOLEAN.optional,
    "report_to_parent": checks.BOOLEAN.optional,
    "worker_config": checks.OBJECT.optional,
}
NODE_DEFAULTS: Fields = {**FLAGS, "model": checks.OBJECT.optional}
_NODE: Fields = {
    "id": checks.TEXT,
    "name": checks.STRING,
    "depends_on": IDS,
    "worker_type": checks.TEXT,
    "prompt_template": checks.OBJECT,
    **NODE_DEFAULTS,
    "condition": checks.STRING.optional,
    "input_mapping": _MAPPING.optional,
    "output_schema": checks.OBJECT.optional,
    "review": checks.OBJECT.optional,
    "workspace": _WORKSPACE,
    "fan_out": checks.TEXT.optional,
    "restart": checks.BOOLEAN.optional,
    "cancel": checks.BOOLEAN.optional,
}
_NESTED: dict[str, Fields] = {
    "worker_config": {"timeout_ms": Rule(is_number, "a number of milliseconds").optional},
    "model": {"providerID": checks.TEXT, "modelID": checks.TEXT},
    "prompt_template": {
        "inline": checks.TEXT.optional,
        "id": checks.TEXT.optional,
        "input": checks.OBJECT.optional,
    },
    "review": {
        "phase": checks.one_of("design", "diff"),
        "implementation_node_id": checks.TEXT.optional,
        "verification_node_id": checks.TEXT.optional,
    },
}
# Keys of GraphAgent's second generation. The workflow means the same without them.
_IGNORED = ("delivery_node", "result_protocol")
# Where GraphAgent defines these keys. Elsewhere they have no known meaning.
_DEFINED_FOR = {"workspace": '"config" and nodes', "fan_out": "nodes and coding blocks"}
# To pass over a misspelling of one of these would start work that was meant to be held back.
_GUARDS = ("condition", "depends_on", "required")


class Review(NamedTuple):
    phase: str
    implementation_node_id: str | None = None
    verification_node_id: str | None = None


@dataclass(frozen=True)
class Task:
    """One node, with its defaults filled in."""

    id: str
    depends_on: tuple[str, ...]
    name: str = ""
    worker: str = "general"
    # A template; or the name of a file that holds one.
    prompt: str = ""
    prompt_id: str | None = None
    static: dict[str, Any] = field(default_factory=dict)
    required: bool = False
    reports: bool = False
    timeout_ms: float = DEFAULT_TIMEOUT_MS
    # All must hold. Only a block can give a node more than one.
    conditions: tuple[str, ...] = ()
    mapping: dict[str, str] | None = None
    schema: dict[str, Any] | None = None
    review: Review | None = None
    model: str | None = None
    # The git worktree that it runs in, if not the run's own folder.
    workspace: str | None = None
    # The dependency whose `packages` split this node's work.
    fan_out: str | None = None
    # Set on the node that runs once for each of those packages.
    packages_of: str | None = None
    restart: bool = False
    cancel: bool = False
    from_block: bool = False
    where: Where = ()

    @property
    def subject(self) -> str:
        return f"node {quote(self.id)}"


class Problems:
    """The errors and warnings of one file."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._errors: list[Fault] = []
        self._warnings: list[Fault] = []

    def error(self, message: str, *where: str | int) -> None:
        self._errors.append(Fault(message, where))

    def warn(self, message: str, *where: str | int) -> None:
        self._warnings.append(Fault(message, where))

    def check(self, record: Any, fields: Fields, subject: str, where: Where) -> bool:
        """Check a record and those nested in it. False if any has a fault."""
        faults = list(check_fields(record, fields, subject, where))
        self._errors += faults
        if not isinstance(record, dict):
            return False
        valid = not faults
        for key, value in record.items():
            if key not in fields:
                self._unknown_key(key, fields.keys() - record.keys(), subject, where)
            elif key in _NESTED and isinstance(value, dict):
                valid &= self.check(value, _NESTED[key], f'"{key}" of {subject}', (*where, key))
        return valid

    def stop_on_errors(self) -> None:
        raise_faults(self.document, self._errors, exit_code=2)

    def warnings(self) -> tuple[Problem, ...]:
        return self.document.problems(dict.fromkeys(self._warnings))

    def _unknown_key(self, key: str, absent: Collection[str], subject: str, where: Where) -> None:
        opening = f"{subject} has the key {quote(key)}"
        report: Callable[..., None] = self.warn
        if key in _IGNORED:
            message = f"{opening}, from a newer version of GraphAgent than Piton reads."
            message += " It is ignored."
        elif key in _DEFINED_FOR:
            message = f"{opening}, which GraphAgent defines only for {_DEFINED_FOR[key]}. Move it."
            report = self.error
        elif meant := difflib.get_close_matches(key, set(_GUARDS) & set(absent), 1, 0.85):
            message, report = f'{opening}. Did you mean "{meant[0]}"?', self.error
        else:
            message = f"{opening}, which means nothing there and is ignored."
            message += did_you_mean(key, sorted(absent))
        report(message, *where, key)


def read_nodes(
    records: list[Any], defaults: dict[str, Any], where: Where, problems: Problems
) -> list[Task]:
    tasks = []
    for index, record in enumerate(records):
        place = (*where, "nodes", index)
        if problems.check(record, _NODE, subject_of(record, "node", index), place):
            tasks.append(_task(record, defaults, place, problems))
    problems.stop_on_errors()
    return tasks


def known_keys(record: dict[str, Any], fields: Fields = NODE_DEFAULTS) -> dict[str, Any]:
    kept = {key: value for key, value in record.items() if key in fields}
    return kept | {key: known_keys(kept[key], _NESTED[key]) for key in kept if key in _NESTED}


def timeout_of(record: dict[str, Any], defaults: dict[str, Any]) -> float:
    given = defaults.get("worker_config", {}) | record.get("worker_config", {})
    return float(max(given.get("timeout_ms", DEFAULT_TIMEOUT_MS), 1000))


def model_of(record: dict[str, Any]) -> str | None:
    if "model" not in record:
        return None
    provider, model = record["model"]["providerID"], record["model"]["modelID"]
    return f"{provider}/{model.removeprefix(provider + '/')}"


def _task(
    record: dict[str, Any], defaults: dict[str, Any], where: Where, problems: Problems
) -> Task:
    template, filled, review = record["prompt_template"], defaults | record, record.get("review")
    task = Task(
        record["id"],
        tuple(dict.fromkeys(record["depends_on"])),
        name=record["name"],
        worker=record["worker_type"],
        prompt=template.get("inline", ""),
        prompt_id=template.get("id"),
        static=template.get("input", {}),
        required=filled.get("required", False),
        reports=filled.get("report_to_parent", False),
        timeout_ms=timeout_of(record, defaults),
        conditions=(record["condition"],) if record.get("condition", "").strip() else (),
        mapping=record.get("input_mapping"),
        schema=record.get("output_schema"),
        review=Review(*map(review.get, Review._fields)) if review else None,
        model=model_of(filled),
        workspace=record.get("workspace"),
        fan_out=record.get("fan_out"),
        restart=record.get("restart", False),
        cancel=record.get("cancel", False),
        where=where,
    )
    if ("inline" in template) == ("id" in template):
        message = f'"prompt_template" of {task.subject} takes exactly one of "inline" and "id".'
        problems.error(message, *where, "prompt_template")
    if task.restart and task.cancel:
        problems.error(f'{task.subject} has both "restart" and "cancel". Keep one.', *where)
    return task
