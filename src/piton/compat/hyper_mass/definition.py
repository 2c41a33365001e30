"""The fields of `graph.json`. Unknown ones are ignored, as they are in Hyper Mass."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from piton.compat import checks
from piton.compat.checks import TEXT, Fields, Rule, check_fields, raise_faults, subject_of
from piton.formats.document import Document
from piton.graph.model import Tier
from piton.graph.validate.problems import Fault

MARKERS = ("TASK", "DELIVERABLE", "SCOPE", "VERIFY", "STOP WHEN")
JUSTIFICATION = ("ceiling_removed", "topology", "state", "bounds", "approval", "rollback")


_NAME = checks.matching(
    r"(?=.{1,48}\Z)[a-z0-9]+(-[a-z0-9]+)*",
    "at most 48 lower-case letters and digits, in words joined by hyphens",
)
_PATHS = checks.list_of(TEXT, "a list of paths or globs")
_APPROACHES = checks.list_of(TEXT, "a list of approach names, none blank")
_CRITERIA = checks.list_of(TEXT, "a list of one or more criteria, each as text", 1)
_NODES = checks.list_of(checks.ANYTHING, "a list of one or more nodes", 1)


class Task(msgspec.Struct, frozen=True, rename="camel"):
    id: Annotated[str, _NAME]
    tier: Annotated[Tier, checks.one_of("low", "medium", "high")]
    depends_on: Annotated[tuple[str, ...], checks.list_of(TEXT, "a list of node ids")]
    reads: Annotated[tuple[str, ...], _PATHS]
    writes: Annotated[tuple[str, ...], _PATHS]
    handoff: Annotated[str, TEXT]
    prompt: Annotated[str, TEXT]
    reason: Annotated[str, checks.STRING] = ""
    kind: Annotated[str, checks.one_of("writing", "visual", "git")] = ""
    solution_space: Annotated[tuple[str, ...], _APPROACHES] = ()
    resolved_model: Annotated[str, checks.STRING] = ""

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
    nodes: Annotated[int, checks.integer(1)] = 32
    concurrency: Annotated[int, checks.integer(1)] = 8
    retries: Annotated[int, checks.integer(0)] = 2
    amends: Annotated[int, checks.integer(0)] = 3


class Definition(msgspec.Struct, frozen=True):
    key: Annotated[str, _NAME]
    name: Annotated[str, TEXT]
    goal: Annotated[str, TEXT]
    success_criteria: Annotated[tuple[str, ...], _CRITERIA]
    justification: Annotated[dict[str, str], checks.OBJECT]
    nodes: Annotated[tuple[Task, ...], _NODES]
    phase: Annotated[str, Rule(lambda value: type(value) in (str, int), "text")] = ""
    caps: Annotated[Caps, checks.OBJECT] = Caps()
    language: Annotated[str | None, checks.one_of("en", "ko")] = None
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


_TOP, _CAPS, _NODE = checks.fields_of(Definition), checks.fields_of(Caps), checks.fields_of(Task)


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
        ("justification", dict.fromkeys(JUSTIFICATION, TEXT)),
        ("caps", _CAPS),
    ):
        if isinstance(data.get(key), dict):
            yield from check_fields(data[key], fields, f"the {key}", (key,))
    for index, node in enumerate(data["nodes"] if isinstance(data.get("nodes"), list) else ()):
        yield from check_fields(node, _NODE, subject_of(node, "node", index), ("nodes", index))
