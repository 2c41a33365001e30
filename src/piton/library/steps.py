"""What the built-in graphs `call`. Stored runs and saved graphs name these, so the names stay."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

from piton.errors import InvalidGraph, PitonError, did_you_mean

Claim = dict[str, Any]

_LARGEST_CITED_FILE = 16 << 20


def needs_new_test() -> bool:
    """Whether $NEW_TEST asks for a test that fails on the old code, and git can get that back."""
    asked = os.environ.get("NEW_TEST") == "true"
    return asked and not subprocess.call("git rev-parse >/dev/null 2>&1", shell=True)


def recall(subject: str) -> str:
    """Decisions and failures of earlier runs that bear on a subject."""
    from piton.control.library.recall import related

    found = related(subject, Path(os.environ["PITON_RUNS_ROOT"]), os.environ["PITON_RUN"])
    return "\n".join(map(str, found)) or "No earlier run has a related decision or failure."


def seat(subject: str, ground: str) -> str:
    """A room of lenses for the tensions that the ground names, or else for the subject."""
    from piton.control.library.roster import LARGEST_ROOM, select_room

    named = re.findall(r"(?im)^[\W_]*tensions[*_ ]*[:：](.+)", ground)
    tensions = re.split(r"[,;，、]", named[-1]) if named else [subject]
    room = select_room(Path(), tensions, size=LARGEST_ROOM, record=True)
    seated = [lens.id for lens in room.room]
    bench = select_room(Path(), tensions, size=LARGEST_ROOM, exclude=seated)
    return f"The room:\n{room}" + (f"\n\nIn reserve:\n{bench}" if bench.room else "")


def check_citations(claims: list[Claim] | list[list[Claim]]) -> dict[str, list[Claim]]:
    """Sort claims by whether their `quote` is in their `file`. A wrong `line` is corrected."""
    found: dict[str, list[Claim]] = {"confirmed": [], "unconfirmed": []}
    for group in claims:
        for claim in group if isinstance(group, list) else [group]:
            if lines := _lines_that_hold(claim["quote"], claim["file"]):
                nearest = min((abs(line - claim["line"]), line) for line in lines)[1]
                found["confirmed"].append(claim | {"line": nearest})
            else:
                found["unconfirmed"].append(claim)
    return found


def check_slices(slices: list[dict[str, Any]], writes: list[str]) -> str:
    """A plan's slices become scopes, so they must lie within the scope that the user gave."""
    from piton.graph.scopes import covers, glob_problem

    files = [file for piece in slices for file in piece["files"]]
    strays = [
        f for f in files if glob_problem(f) or re.search(r"[*?{]", f) or not covers(writes, f)
    ]
    if strays:
        raise PitonError(
            f"the plan names {', '.join(strays)}, but each file must be a plain path "
            f"that matches {', '.join(writes)}."
        )
    return f"All {len(files)} files of the plan are in scope."


def graph_text(name: str, offered: list[str]) -> str:
    """A library graph as one file, with its inner graphs written out."""
    from piton.control.library.catalog import load_named
    from piton.formats.native.writer import write

    if name not in offered:
        raise PitonError(f"{name!r} is not on the list.{did_you_mean(name, offered)}")
    return write(load_named(name, Path.cwd()))


def retarget(name: str, answer: dict[str, Any]) -> dict[str, Any]:
    """The text of a library graph with an agent's changes, or else the problems with those."""
    from piton.control.library.adapt import retargeted

    try:
        return {"graph": retargeted(name, answer, Path.cwd())}
    except InvalidGraph as error:
        # The next round is shown the end of this, and does not remember its last answer.
        return {"your_answer": answer, "problems": [one.message for one in error.problems[:10]]}


def pull_request_body(summary: str, test: str, commit: str) -> str:
    """An agent's summary of a change, and under it the evidence from this run's own records."""
    from piton.control.library_runs.pull_request import evidence
    from piton.control.project import Project

    project = Project(runs_root=os.environ["PITON_RUNS_ROOT"])
    return f"{summary.strip()}\n\n{evidence(project.find(os.environ['PITON_RUN']), test, commit)}"


def _lines_that_hold(quote: str, file: str) -> list[int]:
    wanted = " ".join(quote.split())
    try:
        path = Path(file).resolve()
        # The name is a model's, and must not be a way to probe files outside the workspace.
        inside = path.is_relative_to(Path.cwd()) and path.is_file()
        if not (wanted and inside) or path.stat().st_size > _LARGEST_CITED_FILE:
            return []
        lines = [" ".join(line.split()) for line in path.read_text("utf-8", "replace").split("\n")]
    except (OSError, ValueError):
        return []
    first = " ".join(quote.strip().partition("\n")[0].split())
    if wanted not in " ".join(filter(None, lines)):
        return []
    return [number for number, line in enumerate(lines, 1) if first in line]
