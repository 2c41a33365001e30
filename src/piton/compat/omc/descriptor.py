"""The fields of a descriptor, and its hash."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from piton.compat import checks
from piton.compat.checks import Fields, Rule, check_fields, check_version, raise_faults, subject_of
from piton.formats.document import Document, Where
from piton.formats.tree import map_leaves
from piton.graph.validate.problems import Fault

VERSION = 1
HASH_KEY = "descriptor_hash"


class Policy(msgspec.Struct, frozen=True):
    policy: str = "side_effect_free"
    idempotency_key_template: str | None = None


class Step(msgspec.Struct, frozen=True):
    """A node of any kind."""

    id: str
    kind: str
    title: str
    command: str = ""
    instructions: str = ""
    prompt: str = ""
    timeout_ms: int = 0
    max_attempts: int = 1
    effect_policy: Policy = Policy()
    fan_out_node_id: str = ""
    input_branch_ids: tuple[str, ...] = ()

    @property
    def once(self) -> bool:
        return self.effect_policy.policy == "reconcile"


class Edge(msgspec.Struct, frozen=True):
    """An edge of any kind."""

    id: str
    kind: str
    source: str = msgspec.field(name="from")
    to: str
    branch_id: str = ""
    owner_join_id: str = ""
    route: str = ""
    max_traversals: int = 0

    @property
    def back(self) -> bool:
        return self.kind == "back_edge"


class Descriptor(msgspec.Struct, frozen=True):
    run_id: str
    goal: str
    nodes: tuple[Step, ...]
    edges: tuple[Edge, ...]
    entry_node_ids: tuple[str, ...]
    concurrency_limit: int
    terminal: str = msgspec.field(name="terminal_verification_node_id")
    content_hash: str = msgspec.field(name=HASH_KEY)


def _string(most: int) -> Rule:
    """omc counts UTF-16 code units, so an emoji is two."""
    return Rule(
        lambda value: isinstance(value, str) and 0 < len(value.encode("utf-16-le")) <= most * 2,
        f"text of 1 to {most} characters",
    )


_ID = checks.matching(
    r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}",
    "an id of up to 128 letters, digits and . _ : - that starts with a letter or digit",
)
_TEXT = _string(32768)
_TOP: Fields = {
    "descriptor_version": Rule(checks.integer(VERSION, VERSION).accepts, f"the number {VERSION}"),
    "run_id": _ID,
    "revision_id": _ID,
    "goal": _TEXT,
    "nodes": checks.list_of(checks.ANYTHING, "a list of 1 to 1000 nodes", 1, 1000),
    "edges": checks.list_of(checks.ANYTHING, "a list of up to 5000 edges", 0, 5000),
    "entry_node_ids": checks.list_of(_ID, "a list of 1 to 64 node ids", 1, 64),
    "concurrency_limit": checks.integer(1, 64),
    "terminal_verification_node_id": _ID,
    HASH_KEY: checks.matching("[0-9a-f]{64}", "64 lower-case hexadecimal digits").optional,
}
_WORK: Fields = {
    "timeout_ms": checks.integer(100, 86_400_000),
    "max_attempts": checks.integer(1, 20),
    "effect_policy": checks.OBJECT,
}
_NODE: Fields = {"id": _ID, "title": _string(256)}
_NODES: dict[str, Fields] = {
    "command": {**_NODE, "command": _TEXT, **_WORK},
    "agent": {**_NODE, "instructions": _TEXT, **_WORK},
    "human-approval": {**_NODE, "prompt": _TEXT},
    "join": {
        **_NODE,
        "fan_out_node_id": _ID,
        "input_branch_ids": checks.list_of(_ID, "a list of 2 to 64 branch ids", 2, 64),
    },
}
_EDGE: Fields = {"id": _ID, "from": _ID, "to": _ID}
_EDGES: dict[str, Fields] = {
    "fixed": _EDGE,
    "fan_out": {**_EDGE, "branch_id": _ID, "owner_join_id": _ID},
    "conditional": {**_EDGE, "route": _ID},
    "back_edge": {**_EDGE, "route": _ID, "max_traversals": checks.integer(1, 100)},
}
_POLICIES: dict[str, Fields] = {
    "side_effect_free": {},
    "idempotent": {"idempotency_key_template": _string(512)},
    "reconcile": {},
}


def read_descriptor(document: Document) -> Descriptor:
    """A descriptor whose fields are valid, or InvalidGraph with all that are not."""
    data = whole_numbers(document.data)
    raise_faults(document, _check_shape(data), exit_code=1)
    content_hash = hash_of(data)
    if data.get(HASH_KEY, content_hash) != content_hash:
        message = (
            f'"{HASH_KEY}" is not the hash of this descriptor, which is {content_hash}. '
            "Remove the key if you edited the file on purpose."
        )
        raise_faults(document, [Fault(message, (HASH_KEY,))], exit_code=1)
    return msgspec.convert(data | {HASH_KEY: content_hash}, Descriptor)


def hash_of(data: dict[str, Any]) -> str:
    return digest({key: value for key, value in data.items() if key != HASH_KEY})


def digest(value: Any) -> str:
    """The SHA-256 of omc's canonical JSON, in which half of a surrogate pair is an escape."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def whole_numbers(value: Any) -> Any:
    """JavaScript has one kind of number, so `1.0` and `2e4` are integers."""
    return map_leaves(value, lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)


def _check_shape(data: dict[str, Any]) -> Iterator[Fault]:
    subject = "this omc descriptor has version"
    if newer := check_version(data, "descriptor_version", VERSION, subject):
        yield newer
        return
    yield from check_fields(data, _TOP, "the descriptor", closed=True)
    for key, noun, kinds in (("nodes", "node", _NODES), ("edges", "edge", _EDGES)):
        for index, record in enumerate(data[key] if _TOP[key].accepts(data.get(key)) else ()):
            subject = subject_of(record, noun, index)
            yield from _check_variant(record, "kind", kinds, subject, (key, index))
            if isinstance(record, dict) and checks.OBJECT.accepts(
                policy := record.get("effect_policy")
            ):
                where = (key, index, "effect_policy")
                subject = f"the effect policy of {subject}"
                yield from _check_variant(policy, "policy", _POLICIES, subject, where)


def _check_variant(
    record: Any, tag: str, variants: dict[str, Fields], subject: str, where: Where
) -> Iterator[Fault]:
    """Check a record whose `tag` says which other fields it has."""
    tagged = {tag: checks.one_of(*variants)}
    if faults := list(check_fields(record, tagged, subject, where)):
        yield from faults
    else:
        fields = {**tagged, **variants[record[tag]]}
        yield from check_fields(record, fields, subject, where, closed=True)
