"""The verbs that change a run, one to a module.

To add a verb, write `NAME.py` here with a `Verb` subclass called `Name`; `pause.py` is a short
one to copy. The command, HTTP route, OpenAPI entry, MCP tool, Python method and inspector prompt
are made from that class. On the command line, a field with no default is a positional argument,
as in `piton approve NODE`, and a field marked with `flag` is an option. Only a verb that needs
more parsing than that has a function of its own in `cli/verbs.py`.
"""

import os
from importlib import import_module
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec import Meta

from piton.control.store.handles import RunHandle
from piton.kernel.rerun import Effect


def flag(description: str, metavar: str | None = None, *spellings: str) -> Meta:
    """Describe a field for --help, OpenAPI and MCP, and make it an option of the command.

    The field `fail_fast` becomes `--fail-fast`, unless `spellings` name the option.
    """
    return Meta(description=description, extra={"metavar": metavar, "spellings": spellings})


# The types of arguments. No path or command can hold a NUL, and SQLite no integer over 64 bits.
Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Name = Annotated[Text, Meta(min_length=1, max_length=4096)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Jobs = Annotated[
    int, Meta(ge=1, le=2**31), flag("How many nodes may run at once.", "N", "-j", "--jobs")
]
Digest = Annotated[
    Name, flag("The digest of the request that you read. Refuse if it has changed.", "REQUEST")
]
Allow = Annotated[
    tuple[Name, ...],
    flag(
        "Approve this risky node in advance, or `external` for all nodes with that access. "
        "Only a person may.",
        "NODE",
    ),
]
Moved = Annotated[
    bool, flag("Go on although the run began in another folder or on another machine.")
]
Restart = Annotated[bool, flag("Stop any running node that has to run again, instead of refusing.")]
DryRun = Annotated[bool, flag("Show what would run again, and change nothing.")]
Agent = Annotated[
    Name, flag("Use this agent for every node. With `host`, you do the work.", "NAME")
]
File = Annotated[Name, Meta(description="A graph file, or the name of a library graph.")]
Inline = Annotated[
    str | dict[str, Any], Meta(description="In place of `file`: a graph as YAML or as data.")
]


class Outcome(NamedTuple):
    """What a verb did. `Run.summary` says how the run stands afterwards."""

    # A few words for a person, such as "Approved ship".
    message: str
    # What a retry, rewind or amendment did, or in a dry run would do.
    effect: Effect | None = None
    warnings: tuple[str, ...] = ()
    # The id of the run that the verb created, if it created one.
    created: str | None = None
    # The other system's record from which that run was created.
    imported_from: str | None = None
    # False if nothing was recorded that a live runner would act on.
    has_work: bool = True


class Verb(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The fields are the verb's arguments, and the docstring describes it in OpenAPI and MCP."""

    # The kernel refuses it unless a person sends it, so MCP offers it only with --may-approve.
    person_only: ClassVar[bool] = False
    # It lets the run go on, so the servers and the inspector then start a runner.
    continues: ClassVar[bool] = True
    # When no run is named, prefer one that has not ended.
    unended: ClassVar[bool] = True

    def apply(self, run: RunHandle) -> Outcome:
        """Record the decision, whether the run has a runner or not."""
        raise NotImplementedError

    @property
    def wants_runner(self) -> bool:
        return self.continues and not getattr(self, "dry_run", False)


def names() -> list[str]:
    files = sorted(os.listdir(__path__[0]))
    return [file[:-3] for file in files if file.endswith(".py") and not file.startswith("_")]


def named(name: str) -> type[Verb]:
    """Its module is imported only now, so that a command loads no verb but its own."""
    verb: type[Verb] = getattr(import_module(f"{__name__}.{name}"), name.title().replace("_", ""))
    return verb
