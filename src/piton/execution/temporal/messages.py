"""The messages between a runner and a worker, and the files that travel inside or beside them."""

import functools
import hashlib
import re
import tempfile
import uuid
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from piton.errors import Unavailable
from piton.execution.order import Order
from piton.execution.store import Store
from piton.folder import digest_of
from piton.graph.model import Frozen
from piton.graph.results import Result, TestEdits, Usage

# Bytes of files inside one message. Temporal refuses a payload of 2 MB and warns at 512 KiB.
INLINE_FILE_BYTES = 1 << 20
INLINE_FILE_BYTES_WITH_STORE = 64 << 10
_MESSAGE_BYTES = 1_900_000
_MESSAGE_BYTES_WITH_STORE = 256 << 10


class Blob(Frozen, frozen=True):
    """A file's content: here if it is small, else in the store."""

    sha256: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    data: bytes | None = None


class Snapshot(Frozen, frozen=True):
    """The workspace, as git trees."""

    packs: tuple[Blob, ...]
    tree: str
    # What the work is measured from. It differs from `tree` where unfinished work is taken up.
    base: str
    # From the top of the checkout to the workspace, and the paths of `workspace.link`.
    prefix: str = ""
    links: tuple[str, ...] = ()
    # What git ignores on the runner by rules that are not in the tree.
    excludes: bytes = b""


class Job(Frozen, frozen=True):
    """What a runner sends to a worker."""

    order: Order
    # The run's folder on the runner, and those of its files that the order refers to.
    folder: str
    files: dict[str, Blob] = {}
    snapshot: Snapshot | None = None
    # Whether the node's `cwd` exists on the runner.
    has_cwd: bool = False


class Work(Frozen, frozen=True):
    """The files before and after an attempt. The pack has what the snapshot lacked of them."""

    base: str
    after: str
    pack: Blob | None = None


class Report(Frozen, frozen=True):
    """What a worker sends back."""

    result: Result
    worker: str
    # By their paths in the run's folder.
    files: dict[str, Blob] = {}
    work: Work | None = None
    # How many bytes of the launch's inbox arrived while it ran.
    heard: int = 0


class Tail(Frozen, frozen=True):
    offset: int = 0
    data: bytes = b""


class Heartbeat(Frozen, frozen=True):
    """The ends of a running launch's logs, and its spend. The server keeps only the last one."""

    stdout: Tail = Tail()
    stderr: Tail = Tail()
    usage: Usage | None = None
    model: str | None = None
    # Why the attempt has ended and yet its report has not come.
    trouble: str = ""


class Envelope(Frozen, frozen=True):
    """A payload. Every version of Piton must be able to read this much of it."""

    version: str
    # Where the sender keeps what is large. Empty if it has no store.
    store: str = ""
    # A job or a report, or the blob that holds it.
    body: msgspec.Raw = msgspec.Raw(b"null")
    blob: Blob | None = None


Message = TypeVar("Message", Job, Report)


class TooLarge(Exception):
    """A file or a body does not fit in a message, and there is no store."""


@functools.cache
def version() -> str:
    return metadata.version("piton-graph")


class Packer:
    """Packs the files of one message, and then the message as a payload. May raise TooLarge."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._room = INLINE_FILE_BYTES_WITH_STORE if store else INLINE_FILE_BYTES
        self._stored: set[str] = set()

    def file(self, path: Path) -> Blob:
        if path.stat().st_size <= self._room:
            return self.data(path.read_bytes())
        return self.stored(path)

    def data(self, data: bytes) -> Blob:
        self._room -= len(data)
        return Blob(hashlib.sha256(data).hexdigest(), data)

    def stored(self, path: Path) -> Blob:
        if not self._store:
            raise TooLarge
        digest = digest_of(path)
        if digest not in self._stored:
            self._store.put(path, digest)
            self._stored.add(digest)
        return Blob(digest)

    def encode(self, message: Job | Report) -> bytes:
        body = msgspec.json.encode(message)
        name = self._store.name if self._store else ""
        if len(body) <= (_MESSAGE_BYTES_WITH_STORE if self._store else _MESSAGE_BYTES):
            return msgspec.json.encode(Envelope(version(), name, msgspec.Raw(body)))
        with tempfile.NamedTemporaryFile() as file:
            file.write(body)
            file.flush()
            return msgspec.json.encode(Envelope(version(), name, blob=self.stored(Path(file.name))))


def decode_message(envelope: Envelope, kind: type[Message], store: Store | None) -> Message:
    if envelope.blob is None:
        return msgspec.json.decode(envelope.body, type=kind)
    with tempfile.TemporaryDirectory() as folder:
        fetch(envelope.blob, path := Path(folder, "message"), store)
        return msgspec.json.decode(path.read_bytes(), type=kind)


def fetch(blob: Blob, target: Path, store: Store | None) -> None:
    if blob.data is not None:
        target.write_bytes(blob.data)
    else:
        assert store
        store.get(blob.sha256, target)


def unpack(files: Mapping[str, Blob], folder: Path, store: Store | None) -> None:
    """Write files into a run's folder, each whole or not at all."""
    for name, blob in files.items():
        if not re.match(r"(content|logs|attempts|files)/", name) or ".." in name.split("/"):
            raise Unavailable(f"{name!r} is no place for a file in a run's folder.")
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}")
        try:
            fetch(blob, draft, store)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def run_files(folder: Path) -> list[str]:
    """The files in $PITON_FILES, by their paths in the run's folder. Symlinks do not travel."""
    found = (path for path in (folder / "files").rglob("*") if not path.is_symlink())
    return [str(path.relative_to(folder)) for path in found if path.is_file()]


def refs_of(result: Result) -> list[str]:
    """The files in the run's folder to which a result refers."""
    patch = result.changes.patch if result.changes else None
    tests = result.tests or TestEdits()
    facts = (*result.evidence, *filter(None, [tests.failed_before]))
    refs = (result.ref, result.reads, patch, tests.patch, *(each.ref for each in facts))
    return list(dict.fromkeys(ref.path for ref in (*refs, result.cache_entry) if ref))


def json_escaped(text: str) -> str:
    """Text as it is written inside a JSON string."""
    return msgspec.json.encode(text).decode()[1:-1]
