"""`piton import` and `piton export`: runs to and from other systems' own records."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from piton import other_systems
from piton.control import graph_source
from piton.control.project import Project, project_handle, start_run
from piton.control.run import Run
from piton.control.running import start
from piton.control.verbs import Outcome
from piton.control.views.run_reader import handle_of
from piton.errors import NotFound, Refused
from piton.kernel.commands import Tick
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo

# In a run's folder: the digest of each export, by which it is told from someone's own file.
WRITTEN = "exports.sha256"


class Exporter(Protocol):
    """The `export` module of a system."""

    # Whether the usual path may be written only where git ignores it.
    MUST_BE_IGNORED: bool
    # Whether the other system's own file stays at the usual path, with the export beside it.
    APPEND_ONLY: bool

    def render(self, run: Run) -> tuple[str, str]:
        """The text of the export, and its usual path from the top of the workspace."""


class Export(NamedTuple):
    format: str
    text: str
    # Where it was written, and where a file that was in its usual place now is.
    path: Path | None = None
    kept: Path | None = None


def export_formats() -> list[str]:
    return sorted(system.name for system in other_systems.with_module("export"))


def import_run(project: Project, path: Path, agent: str | None = None) -> tuple[Run, Outcome]:
    """Take in another system's record of a run. Nothing runs, and the record stays as it is."""
    source = graph_source.read(_graph_file(project.workspace / path), project.workspace, agent)
    loaded, catalog = source.loaded, project_handle(project).catalog
    if loaded.run_id and catalog.holds(loaded.run_id):
        return project.find(loaded.run_id), Outcome("The run is here already")
    root = project.runs_root if project_handle(project).root_given else None
    history = loaded.history(root) if loaded.history else None
    for system in other_systems.systems():
        if system.name == loaded.format and system.no_import:
            raise Refused(system.no_import.format(path=path))
    if history is None:
        raise NotFound(
            f"{path} has no record of a run to import. `piton run {source.name}` starts one."
        )
    source = source._replace(loaded=loaded._replace(history=lambda _: history))
    run, outcome = start_run(project, source, start.Start())
    with handle_of(run).journal() as journal:
        # This ends a run that had nothing left to do.
        handle_of(run).commit(journal, [Tick(start=False)])
    return run, outcome


def render(run: Run, format: str | None = None) -> Export:
    """A run in another system's form: by default the one that its graph was written in."""
    exporter, format = _exporter(run, format)
    return Export(format, exporter.render(run)[0])


def export_run(run: Run, format: str | None = None, output: Path | None = None) -> Export:
    """Write a run to `output`, or else to its format's usual place, where nothing is lost."""
    exporter, format = _exporter(run, format)
    text, place = exporter.render(run)
    kept = None
    if output is None:
        workspace = Path(run.summary().workspace)
        if exporter.MUST_BE_IGNORED:
            _require_ignored(workspace, place)
        output = workspace / place
        if exporter.APPEND_ONLY and _digest_unless_exported(run, output):
            kept, output = output, output.with_stem(f"{output.stem}.piton")
        if digest := _digest_unless_exported(run, output):
            kept = output.replace(output.with_stem(f"{output.stem}.{digest[:8]}"))
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, "utf-8")
    with suppress(OSError), (run.path / WRITTEN).open("a") as written:
        written.write(f"{hashlib.sha256(text.encode()).hexdigest()}\n")
    return Export(format, text, output, kept)


def _graph_file(path: Path) -> Path:
    if not (os.path.isdir(path) or (path.suffix == ".jsonl" and os.path.isfile(path))):
        return path
    folder = path if path.is_dir() else path.parent
    names = [system.run_file for system in other_systems.systems() if system.run_file]
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise NotFound(f"{folder} holds none of {', '.join(names)}. Name the folder of one run.")


def _exporter(run: Run, format: str | None) -> tuple[Exporter, str]:
    handle_of(run).verify()
    if (format := format or run.summary().format) not in export_formats():
        choices = " or ".join(f"--format {name}" for name in export_formats())
        raise Refused(f"say which form to write: {choices}.")
    return cast(Exporter, other_systems.load(format, "export")), format


def _digest_unless_exported(run: Run, path: Path) -> str | None:
    """The digest of a file that is not an export of this run as it was written."""
    if not path.is_file():
        return None
    digest, written = hashlib.sha256(path.read_bytes()).hexdigest(), run.path / WRITTEN
    return None if written.exists() and digest in written.read_text() else digest


def _require_ignored(workspace: Path, place: str) -> None:
    try:
        repo = Repo.find(workspace)
        ignored = repo.ignored([repo.prefix + place])
    except NoRepository:
        return
    except WorkspaceError as error:
        raise Refused(f"{error} Name a file with --output.") from None
    if not ignored:
        raise Refused(
            f"git does not ignore {place}, so nothing was written. Name another file with "
            "--output, or have git ignore that place: Piton never edits ignore files."
        )
