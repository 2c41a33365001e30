"""The records of a spec file, checked for shape. Blocks and nodes both end up as `Task`s."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from piton.compat.record_checks import (
    BOOLEAN,
    OBJECT,
    TEXT,
    Breach,
    Fields,
    Shape,
    check_fields,
    integer,
    list_of,
    located,
    one_of,
    optional,
    refuse,
    shown,
    subject_of,
)
from piton.errors import Problem, did_you_mean
from piton.formats.document import Document, Where
from piton.graph.expressions.values import is_number

MAX_BYTES = 1_000_000
DEFAULT_TIMEOUT_MS = 600_000

STRING = Shape(lambda value: isinstance(value, str), "text")
IDS = list_of(TEXT, "a list of ids ([] for none)")
_RECORDS = Shape(lambda value: isinstance(value, list), "a list", required=False)
_MAPPING = Shape(
    lambda value: isinstance(value, dict) and all(map(TEXT.accepts, value.values())),
    "a mapping of names to sources, such as {plan: design.output}",
)

CONTENT: Fields = {"nodes": _RECORDS, "objective": optional(TEXT), "blocks": _RECORDS}
CONFIG: Fields = {
    "name": TEXT,
    **CONTENT,
    "max_concurrency": optional(integer(1)),
    "max_node_replan_attempts": optional(integer(0)),
    "max_total_nodes": optional(integer(1)),
    "node_defaults": optional(OBJECT),
}
FLAGS: Fields = {
    "required": optional(BOOLEAN),
    "report_to_parent": optional(BOOLEAN),
    "worker_config": optional(OBJECT),
}
_DEFAULTS: Fields = {**FLAGS, "model": optional(OBJECT)}
_NODE: Fields = {
    "id": TEXT,
    "name": STRING,
    "depends_on": IDS,
    "worker_type": TEXT,
    "prompt_template": OBJECT,
    **_DEFAULTS,
    "condition": optional(STRING),
    "input_mapping": optional(_MAPPING),
    "output_schema": optional(OBJECT),
    "review": optional(OBJECT),
    "restart": optional(BOOLEAN),
    "cancel": optional(BOOLEAN),
}
_NESTED: dict[str, Fields] = {
    "worker_config": {"timeout_ms": Shape(is_number, "a number of milliseconds", required=False)},
    "model": {"providerID": TEXT, "modelID": TEXT},
    "prompt_template": {"inline": optional(TEXT), "id": optional(TEXT), "input": optional(OBJECT)},
    "review": {
        "phase": one_of("design", "diff"),
        "implementation_node_id": optional(TEXT),
        "verification_node_id": optional(TEXT),
    },
}
# Keys of GraphAgent's second generation -> whether the workflow means the same without them.
_NEWER = {"delivery_node": True, "result_protocol": True, "workspace": False, "fan_out": False}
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
    restart: bool = False
    cancel: bool = False
    from_block: bool = False
    where: Where = ()

    @property
    def subject(self) -> str:
        return f"node {shown(self.id)}"


class Findings:
    """The errors and warnings of one file."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._errors: list[Breach] = []
        self._warnings: list[Breach] = []

    def error(self, message: str, *where: str | int) -> None:
        self._errors.append(Breach(message, where))

    def warn(self, message: str, *where: str | int) -> None:
        self._warnings.append(Breach(message, where))

    def fits(self, record: Any, fields: Fields, subject: str, where: Where) -> bool:
        """Check a record and those nested in it. False if any is misshapen."""
        breaches = list(check_fields(record, fields, subject, where))
        self._errors += breaches
        if not isinstance(record, dict):
            return False
        sound = not breaches
        for key, value in record.items():
            if key not in fields:
                self._stray(key, fields.keys() - record.keys(), subject, where)
            elif key in _NESTED and isinstance(value, dict):
                sound &= self.fits(value, _NESTED[key], f'"{key}" of {subject}', (*where, key))
        return sound

    def stop_on_errors(self) -> None:
        refuse(self._document, self._errors, exit_code=2)

    def warnings(self) -> tuple[Problem, ...]:
        return located(self._document, dict.fromkeys(self._warnings))

    def _stray(self, key: str, absent: Collection[str], subject: str, where: Where) -> None:
        opening = f"{subject} has the key {shown(key)}"
        report: Callable[..., None] = self.warn
        if key in _NEWER:
            message = f"{opening}, from a newer version of GraphAgent than Piton reads."
            message += " It is ignored." if _NEWER[key] else " Rewrite the file without it."
            report = self.warn if _NEWER[key] else self.error
        elif meant := difflib.get_close_matches(key, set(_GUARDS) & set(absent), 1, 0.85):
            message, report = f'{opening}. Did you mean "{meant[0]}"?', self.error
        else:
            message = f"{opening}, which means nothing there and is ignored."
            message += did_you_mean(key, sorted(absent))
        report(message, *where, key)


def read_tasks(content: dict[str, Any], where: Where, findings: Findings) -> list[Task]:
    """The nodes of a `config`, a `fragment` or an extend file. Raises InvalidGraph."""
    defaults = content.get("node_defaults", {})
    findings.fits(defaults, _DEFAULTS, '"node_defaults"', (*where, "node_defaults"))
    if ("nodes" in content) == ("blocks" in content):
        findings.error('give either "nodes", or "objective" and "blocks": one of the two.', *where)
    elif "blocks" in content and "objective" not in content:
        findings.error('"blocks" need an "objective": say what they are for.', *where, "blocks")
    findings.stop_on_errors()
    if "blocks" in content:
        from piton.compat.graphagent.blocks import expand

        return expand(content, defaults, where, findings)
    tasks = []
    for index, record in enumerate(content["nodes"]):
        place = (*where, "nodes", index)
        if findings.fits(record, _NODE, subject_of(record, "node", index), place):
            tasks.append(_task(record, defaults, place, findings))
    findings.stop_on_errors()
    return tasks


def without_strays(record: dict[str, Any], fields: Fields = _DEFAULTS) -> dict[str, Any]:
    kept = {key: value for key, value in record.items() if key in fields}
    return kept | {key: without_strays(kept[key], _NESTED[key]) for key in kept if key in _NESTED}


def timeout_of(record: dict[str, Any], defaults: dict[str, Any]) -> float:
    given = defaults.get("worker_config", {}) | record.get("worker_config", {})
    return float(max(given.get("timeout_ms", DEFAULT_TIMEOUT_MS), 1000))


def model_of(record: dict[str, Any]) -> str | None:
    if "model" not in record:
        return None
    provider, model = record["model"]["providerID"], record["model"]["modelID"]
    return f"{provider}/{model.removeprefix(provider + '/')}"


def _task(
    record: dict[str, Any], defaults: dict[str, Any], where: Where, findings: Findings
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
        restart=record.get("restart", False),
        cancel=record.get("cancel", False),
        where=where,
    )
    if ("inline" in template) == ("id" in template):
        message = f'"prompt_template" of {task.subject} takes exactly one of "inline" and "id".'
        findings.error(message, *where, "prompt_template")
    if task.restart and task.cancel:
        findings.error(f'{task.subject} has both "restart" and "cancel". Keep one.', *where)
    return task
