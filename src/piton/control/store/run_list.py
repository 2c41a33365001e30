"""The index of the runs in one folder, for finding a run without opening every journal."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.errors import PitonError, Refused, Unavailable
from piton.execution.receipts import sync_folder
from piton.folder import BESIDE, RunFolder
from piton.graph.fingerprint import digest
from piton.graph.model import Frozen, Graph
from piton.journal import database
from piton.journal.reader import reading
from piton.kernel.events import Amended, Created, Event
from piton.workspace import git_clean

LAST = "last"
_ID = r"\w[\w.:@+=-]{0,199}"


class IndexEntry(Frozen, frozen=True):
    """What a run is looked up by. The index of entries is only a cache of what the journals say."""

    run: str
    name: str = ""
    workspace: str = ""
    source: str = ""
    # A digest of the inputs that are not at their defaults.
    inputs: str = ""
    caller: str = ""
    at: float = 0.0
    # The same digest after each amendment that changed it. The run is found by any of them.
    amended: tuple[str, ...] = ()
    only: tuple[str, ...] = ()

    def had(self, inputs: str) -> bool:
        return inputs == self.inputs or inputs in self.amended


_decode = msgspec.json.Decoder(IndexEntry).decode


class Catalog:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._index = root / ".index"
        git_clean.hide_again(root)

    def folder(self, run: str) -> RunFolder:
        beside = self.root / (run + BESIDE)
        return RunFolder(beside if beside.is_dir() else self.root / run)

    def holds(self, run: str) -> bool:
        return is_id(run) and database.exists(self.folder(run))

    def entries(self) -> list[IndexEntry]:
        """Newest first. Check the one you pick with `holds`: a crash may have left it half made."""
        try:
            present = {name.removesuffix(BESIDE) for name in os.listdir(self.root)}
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise Unavailable(f"cannot read {self.root}: {error.strerror}.") from None
        entries = {entry.run: entry for entry in self._indexed() if entry.run in present}
        for run in present.difference(entries):
            if self.holds(run):
                entries[run] = self._rebuild_entry(run)
        return sorted(entries.values(), key=lambda entry: -entry.at)

    def note(self, entry: IndexEntry) -> None:
        with suppress(OSError, UnicodeEncodeError), self._index.open("ab") as index:
            # The leading line end closes a line that a crash cut short.
            index.write(b"\n" + msgspec.json.encode(entry))

    def note_move(self, run: str, workspace: str) -> None:
        for entry in self.entries():
            if entry.run == run:
                self.note(replace(entry, workspace=workspace))

    def note_inputs(self, run: str, inputs: str) -> None:
        for entry in self.entries():
            if entry.run == run and not entry.had(inputs):
                self.note(replace(entry, amended=(*entry.amended, inputs)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this while looking for a run and creating it, so that two callers make only one."""
        with self._writing():
            with suppress(FileExistsError):
                self.root.mkdir(parents=True)
                ignore_in_git(self.root)
            fd = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            yield
            with self._writing():
                sync_folder(fd)
        finally:
            os.close(fd)

    def place(self, run: str) -> RunFolder:
        """Where a new run of this id would go."""
        if not is_id(run):
            raise Refused(
                f'"{run}" cannot be a run\'s id. Use letters, digits, "-", "_" and ".", begin with '
                f'a letter or digit, and avoid "{LAST}" and the ending "{BESIDE}".'
            )
        folder = self.folder(run)
        taken = folder.path.exists() and not folder.lock.exists()
        return RunFolder(self.root / (run + BESIDE)) if taken else folder

    def make(self, folder: RunFolder, entry: IndexEntry) -> None:
        """Call it while `locked`, before the journal is made."""
        with self._writing():
            folder.path.mkdir(exist_ok=True)
            folder.lock.touch()
            if not (self.root / ".gitignore").exists():
                ignore_in_git(self.root if self.root.match(".piton/runs") else folder.path)
        with suppress(OSError):
            git_clean.protect(self.root)
        self.note(entry)

    def _indexed(self) -> Iterator[IndexEntry]:
        try:
            lines = self._index.read_bytes().split(b"\n")
        except OSError:
            return
        for line in lines:
            try:
                yield _decode(line)
            except ValueError:
                continue

    def _rebuild_entry(self, run: str) -> IndexEntry:
        """The entry of a run that was copied in, or whose line was lost."""
        folder = self.folder(run)
        with suppress(PitonError), reading(folder) as reader:
            later = (one.event for one in reader.entries(kind=Amended))
            entry = entry_of(reader.created(), later, run, reader.summary().workspace)
            self.note(entry)
            return entry
        return IndexEntry(run, at=folder.path.stat().st_mtime)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(
                f"cannot keep runs in {self.root}: {error.strerror}. "
                "Free some space, make it writable, or choose another place with --runs-root."
            ) from None


def entry_of(
    created: Created, later: Iterable[Event] = (), run: str = "", workspace: str = ""
) -> IndexEntry:
    return IndexEntry(
        run or created.run,
        created.graph.name,
        workspace or created.workspace,
        created.source,
        inputs_key(created.graph, created.inputs),
        created.caller,
        created.at,
        tuple(inputs_key(one.graph, one.inputs) for one in later if isinstance(one, Amended)),
        created.only,
    )


def inputs_key(graph: Graph, inputs: dict[str, Any]) -> str:
    chosen = chosen_inputs(graph, inputs)
    return digest(chosen)[:16] if chosen else ""


def chosen_inputs(graph: Graph, inputs: dict[str, Any]) -> dict[str, Any]:
    """Those that are not at their defaults: to edit a default is to edit the graph."""
    return {name: value for name, value in inputs.items() if value != graph.inputs[name].default}


def is_id(run: str) -> bool:
    fits = re.fullmatch(_ID, run) and len(run.encode()) <= 240
    return bool(fits) and run != LAST and not run.endswith(BESIDE)


def new_id(name: str) -> str:
    stem = re.sub(r"[^\w.]+", "-", name).strip("-.")[:40] or "run"
    return f"{stem}-{os.urandom(4).hex()}"


def ignore_in_git(folder: Path) -> None:
    (folder / ".gitignore").write_text("*\n")
