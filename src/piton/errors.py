"""The conditions that Piton reports. Each message names the cause and the next step."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class PitonError(Exception):
    """Something the user can act on. Any other exception is a fault in Piton."""

    exit_code = 2


class Problem(NamedTuple):
    """One thing wrong with a file, and where it is."""

    message: str
    file: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return f"{place}: {self.message}" if place else self.message


class InvalidGraph(PitonError):
    """A graph, its inputs or its config cannot be used. Holds every problem found."""

    def __init__(self, problems: Iterable[Problem], exit_code: int = 2) -> None:
        self.problems = tuple(problems)
        self.exit_code = exit_code
        super().__init__("\n".join(map(str, self.problems)))


class Malformed(PitonError):
    """A request whose arguments do not fit."""


class NotFound(PitonError):
    """No run, node or file has that name."""


class Refused(PitonError):
    """The request does not fit the state of the run. Nothing was changed."""


class FilesChanged(Refused):
    """An approval was refused, because the files are not those that its request covered."""

    @classmethod
    def of(cls, run: str, node: str, paths: Sequence[str]) -> "FilesChanged":
        return cls(
            f'"{node}" was not approved: {first_few(paths)} changed after it was asked, '
            f"and not by this run. `piton resume {run}` checks the files again and asks anew. "
            "If a file there is no part of the work, such as a log, have git ignore it."
        )


class RunFailed(Refused):
    """The latest run failed after costly work, so starting over has to be asked for."""

    exit_code = 1


class Unavailable(PitonError):
    """A disk, server or program that Piton needs is out of order. The run can be resumed."""

    exit_code = 1


class RunBusy(PitonError):
    """Another runner owns the run."""

    exit_code = 19

    @classmethod
    def of(cls, run: str) -> "RunBusy":
        return cls(
            f"another runner owns run {run}. "
            f"`piton status {run}` shows it, and `piton wait {run}` waits for it."
        )


class JournalDamaged(PitonError):
    """The journal is not what was written. Nothing runs and nothing is overwritten."""

    exit_code = 20


class GraphChanged(PitonError):
    """The graph differs from the one that the run recorded."""

    exit_code = 21


def missing_extra(extra: str) -> PitonError:
    import shlex

    # This interpreter's pip sees that Piton is installed already, so it fetches only the extra.
    install = shlex.join([sys.executable, "-m", "pip", "install", f"piton-graph[{extra}]"])
    return PitonError(f'this needs the "{extra}" extra. Run: {install}')


def first_few(names: Iterable[str], most: int = 10) -> str:
    """Names for a message, such as "a, b and 3 more"."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest of `known`, with a leading space; empty if none is near."""
    import difflib

    near = difflib.get_close_matches(word, list(known), n=3)
    # Swapped letters are the commonest slip: "stauts" is "status", although "stats" is nearer.
    near.sort(key=lambda one: sorted(one) != sorted(word))
    return f' Did you mean "{near[0]}"?' if near else ""
