"""The cache's entries and files, in `.cache` beside the runs and in the store.

Everything is checked against a digest when it is read, so nothing here needs to be synced.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from piton.execution.cache.files import DIGEST_CHARS, Files, States, digest_of_states
from piton.execution.order import Order, promised_paths
from piton.folder import write_atomic
from piton.graph.model import Frozen
from piton.graph.results import Result

# `piton gc` drops the entries that were used least recently, until the rest fit in this.
MAX_BYTES = 5 << 30


class Entry(Frozen, frozen=True):
    key: str
    # What the work itself gave. `cached` names the run that did it.
    result: Result
    # Each file that it wrote or deleted -> its state before and after. "" stands for no file.
    written: dict[str, tuple[str, str]]
    # A digest of the other files in its `writes` and `produces`, on which it may have built.
    untouched: str

    @property
    def blobs(self) -> set[str]:
        files = {after[:DIGEST_CHARS] for _, after in self.written.values() if after}
        return files | {self.result.ref.sha256} if self.result.ref else files

    def to_restore(self, now: States) -> States | None:
        """The files that differ from how the work left them. None if it met other files."""
        others = {path: state for path, state in now.items() if path not in self.written}
        if digest_of_states(others) != self.untouched:
            return None
        return {p: after for p, (_, after) in self.written.items() if now.get(p, "") != after}


def writable_files(files: Files, order: Order) -> set[str]:
    return files.matching(order.node.scope or ()) | files.on_disk(promised_paths(order))


def encode(entry: Entry) -> bytes:
    data = msgspec.json.encode(entry)
    return hashlib.sha256(data).hexdigest().encode() + data


def decode(data: bytes) -> Entry | None:
    """None if it is damaged."""
    body = data[DIGEST_CHARS:]
    if hashlib.sha256(body).hexdigest().encode() == data[:DIGEST_CHARS]:
        with suppress(msgspec.DecodeError):
            return _decode(body)
    return None


_decode = msgspec.json.Decoder(Entry).decode


def store_address(key: str) -> str:
    return f"cache/{key}"


class Cache:
    def __init__(self, runs_root: Path) -> None:
        self._runs_root, self._root = runs_root, runs_root / ".cache"
        self._entries, self.blobs = self._root / "entries", self._root / "blobs"
        # Files that only save time: remembered digests, and lists of the files that nodes read.
        self.hints = self._root / "hints"

    def files(self, root: Path, *, remember: bool) -> Files:
        memo = self.hints / hashlib.sha256(os.fsencode(root)).hexdigest()
        return Files(root, self._runs_root, memo if remember else None)

    def make(self) -> None:
        for folder in (self._entries, self.blobs, self.hints):
            folder.mkdir(parents=True, exist_ok=True)
        if not (self._root / ".gitignore").exists():
            (self._root / ".gitignore").write_text("*\n")

    def get(self, key: str) -> Entry | None:
        try:
            with open(f"{self._entries}/{key}", "rb", buffering=0) as file:
                entry = decode(file.read())
                # `prune` goes by this time.
                os.utime(file.fileno())
        except OSError:
            return None
        return entry if entry and entry.key == key else None

    def put(self, entry: Entry) -> Path:
        self.make()
        write_atomic(path := self._entries / entry.key, encode(entry))
        return path

    def prune(self, unused_since: float, *, dry_run: bool, most: int = MAX_BYTES) -> int:
        """Remove what has not been used since then, or does not fit. Returns how many entries."""
        blobs, entries = _listed(self.blobs), _listed(self._entries)
        kept: set[str] = set()
        dropped: list[Path] = []
        for name, found in sorted(entries.items(), key=lambda pair: -pair[1].st_mtime):
            entry = None
            with suppress(OSError):
                entry = decode((self._entries / name).read_bytes())
            own = (entry.blobs & blobs.keys()) - kept if entry else set()
            size = found.st_size + sum(blobs[blob].st_size for blob in own)
            if entry and found.st_mtime > unused_since and size <= most:
                kept |= own
                most -= size
            else:
                dropped.append(self._entries / name)
        # A new file may belong to a node that has not passed yet.
        recent = max(unused_since, time.time() - 3600)
        unused = [n for n, found in blobs.items() if n not in kept and found.st_mtime <= recent]
        hints = [self.hints / name for name in _listed(self.hints)]
        for path in () if dry_run else (*dropped, *(self.blobs / n for n in unused), *hints):
            path.unlink(missing_ok=True)
        return len(dropped)


def _listed(folder: Path) -> dict[str, os.stat_result]:
    found = {}
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            found[path.name] = path.stat()
    return found
