"""The fields of `graph.json`. Unknown ones are ignored, as they are in Hyper Mass."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.compat import checks
from piton.compat.checks import Fields, Rule, check_fields, raise_faults, subject_of
from piton.formats.document import Document
from piton.graph.model import Tier
from piton.graph.validate.problems import Fault

MARKERS = ("TASK", "DELIVERABLE", "SCOPE", "VERIFY", "STOP WHEN")
JUSTIFICATION = ("ceiling_removed", "topology", "state", "bounds", "approval", "rollback")


class Task(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    tier: Tier
    depends_on: tuple[str, ...]
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    handoff: str
    prompt: str
    reason: str = ""
    kind: str = ""
    solution_space: tuple[str, ...] = ()

    @property
    def sections(self) -> dict[str, str]:
        """What follows each marker in the prompt, in the order written."""
        starts = (re.search(rf"\b({marker})\**\s*:\**", self.prompt) for marker in MARKERS)
        found = sorted(filter(None, starts), key=lambda match: match.start())
        return {
            match[1]: self.prompt[match.end() : after.start() if after else None].strip()
            for match, after in pairwise([*found, None])
            if match
        }


class Caps(msgspec.Struct, frozen=True):
    nodes: int = 32
    concurrency: int = 8
    retries: int = 2
    amends: int = 3


class Definition(msgspec.Struct, frozen=True):
    key: str
    name: str
    goal: str
    success_criteria: tuple[str, ...]
    justification: dict[str, str]
    nodes: tuple[Task, ...]
    phase: str = ""
    caps: Caps = Caps()
    language: str | None = None
    # The keys of `caps` that mean nothing, and so would leave a default in force unnoticed.
    stray_caps: tuple[str, ...] = ()

    @property
    def last(self) -> list[Task]:
        """The nodes that nothing depends on. In a valid graph that is the verifier alone."""
        needed = {name for task in self.nodes for name in task.depends_on}
        return [task for task in self.nodes if task.id not in needed]

    @property
    def needs_approval(self) -> bool:
        """False only for "not required", with or without a reason, but with no exception."""
        answer = self.justification["approval"]
        ids = "|".join(task.id for task in self.nodes)
        partial = rf"required (for|on) `?({ids})(?![\w-])|\b(except|other than|apart from)\b|제외"
        waived = re.match(r"(?i)\s*not[ -]required\b", answer)
        return not waived or bool(re.search(partial, answer, re.IGNORECASE))


_NAME = checks.matching(
    r"(?=.{1,48}\Z)[a-z0-9]+(-[a-z0-9]+)*",
    "at most 48 lower-case letters and digits, in words joined by hyphens",
)
_PATHS = checks.list_of(checks.TEXT, "a list of paths or globs")
_TOP: Fields = {
    "key": _NAME,
    "name": checks.TEXT,
    "goal": checks.TEXT,
    "success_criteria": checks.list_of(
        checks.TEXT, "a list of one or more criteria, each as text", 1
    ),
    "justification": checks.OBJECT,
    "nodes": checks.list_of(checks.ANYTHING, "a list of one or more nodes", 1),
    "phase": Rule(lambda value: type(value) in (str, int), "text").optional,
    "caps": checks.OBJECT.optional,
    "language": checks.one_of("en", "ko").optional,
}
_CAPS: Fields = {
    "nodes": checks.integer(1).optional,
    "concurrency": checks.integer(1).optional,
    "retries": checks.integer(0).optional,
    "amends": checks.integer(0).optional,
}
_NODE: Fields = {
    "id": _NAME,
    "tier": checks.one_of("low", "medium", "high"),
    "reason": checks.STRING.optional,
    "kind": checks.one_of("writing", "visual", "git").optional,
    "dependsOn": checks.list_of(checks.TEXT, "a list of node ids"),
    "reads": _PATHS,
    "writes": _PATHS,
    "handoff": checks.TEXT,
    "prompt": checks.TEXT,
    "solutionSpace": checks.list_of(checks.TEXT, "a list of approach names, none blank").optional,
    "resolvedModel": checks.STRING.optional,
}


def run_folder(key: str) -> str:
    return f".hyper/mass/{key}"


def read_definition(document: Document, root: Path) -> Definition:
    """A definition whose fields are valid, with its paths made relative to `root`."""
    data = _without_nulls(document.data, _TOP)
    if isinstance(data.get("nodes"), list):
        data["nodes"] = [_without_nulls(node, _NODE) for node in data["nodes"]]
    raise_faults(document, _check_shape(data), exit_code=2)
    data |= {
        "phase": str(data.get("phase", "")),
        "justification": {key: data["justification"][key] for key in JUSTIFICATION},
        "stray_caps": [key for key in data.get("caps", ()) if key not in _CAPS],
    }
    definition = msgspec.convert(data, Definition)

    def inside(paths: tuple[str, ...]) -> tuple[str, ...]:
        plain = (os.path.normpath(path).removeprefix(f"{root}/") for path in paths)
        return tuple(dict.fromkeys(plain))

    nodes = (replace(t, reads=inside(t.reads), writes=inside(t.writes)) for t in definition.nodes)
    return replace(definition, nodes=tuple(nodes))


def is_outside(path: str) -> bool:
    return path.startswith(("/", "../", "~/")) or path == ".."


def _without_nulls(record: Any, fields: Fields) -> Any:
    """A record without its nulls, which is how agents often write an absent field."""
    if not isinstance(record, dict):
        return record
    return {key: value for key, value in record.items() if key in fields and value is not None}


def _check_shape(data: dict[str, Any]) -> Iterator[Fault]:
    yield from check_fields(data, _TOP, "the graph")
    for key, fields in (
        ("justification", dict.fromkeys(JUSTIFICATION, checks.TEXT)),
        ("caps", _CAPS),
    ):
        if isinstance(data.get(key), dict):
            yield from check_fields(data[key], fields, f"the {key}", (key,))
    for index, node in enumerate(data["nodes"] if isinstance(data.get("nodes"), list) else ()):
        yield from check_fields(node, _NODE, subject_of(node, "node", index), ("nodes", index))
