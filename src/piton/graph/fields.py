"""How the fields in `model.py` are declared.

To add a field to the graph file, add it at the end of its class in `model.py`:

    lock: Annotated[str | None, Field("What it means", HOW, fits=WORK, form="name")] = None

HOW is its section of the reference, and WORK is a group of kinds from `kinds.py`.
The reader, writer, validator, JSON Schema, templates and fingerprint follow from that line, and
`make docs` adds it to the reference.
"""

from functools import cache
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from piton.graph.kinds import ALL, Kind

# The sections of the reference of node fields, in the order in which a written file has them.
WHEN, HOW, ACCESS, EVIDENCE, FAILURE = SECTIONS = (
    "When it runs",
    "How it runs",
    "What it may do",
    "What it must show",
    "If it fails",
)
# The section of the top-level keys that a written file has after its nodes.
RESULT = "The result"

# How a value is written, where its type does not say: a `duration` is a float written as `10m`, and
# a `name` is text that is not blank. Used in `native/keys.py`, `validate/nodes.py`, `render.py`.
FormName = Literal[
    "name", "names", "globs", "duration", "expression", "shell", "command", "commands",
    "variables", "schema", "items", "outputs", "justification", "value",
]  # fmt: skip


class Field(Struct, frozen=True):
    # Its description in the JSON Schema and the reference.
    about: str
    section: str = ""
    # Its key in a file, if that is not its name in the model.
    key: str = ""
    form: FormName | None = None
    minimum: int | None = None
    # The kinds of node that may have it.
    fits: tuple[Kind, ...] = ALL
    # Whether `${{ }}` in it is filled in for each instance.
    template: bool = False
    # Whether an edit to it reruns the node. False if it says only when or how often the node runs.
    fingerprint: bool = True
    # Whether the order of its items means nothing, so that reordering them is no edit.
    unordered: bool = False
    # Whether it may be given under `defaults`.
    in_defaults: bool = True
    # Refuse a typo that would silently lift a restriction: `writes:` with no value, or `writes`
    # indented too little, so that it reads as a node of its own.
    never_blank: bool = False
    never_outdented: bool = False
    # For a top-level key: it has no effect in an inner graph.
    outer_only: bool = False
    # Its annotation in the model, which `declared` fills in.
    type: Any = None


@cache
def declared(model: type) -> dict[str, Field]:
    """The fields of a model class that a file can set, by name, each with its `key` and `type`."""
    return {
        name: replace(field, key=field.key or name, type=annotation.__origin__)
        for name, annotation in model.__annotations__.items()
        for field in getattr(annotation, "__metadata__", ())
    }
