"""The paths in a run's folder, the large outputs stored there, and small helpers for its files."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from piton.errors import Unavailable
from piton.graph.results import INLINE_BYTES, Ref, encoded, ref_to

# Added to the name of a run's folder if another program's folder already has that name.
BESIDE = ".piton"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.run = path.name.removesuffix(BESIDE)
        self.journal = path / "journal.db"
        self.lock = path / "runner.lock"
        self.receipts = path / "receipts.jsonl"
        self.logs = path / "logs"
        # $PITON_FILES: plans and notes, which every node may read and write.
        self.files = path / "files"

    def stdout(self, launch: int) -> Path:
        """A command's output or an agent's transcript. Absent until something is written."""
        return self.logs / f"{launch}.out"

    def stderr(self, launch: int) -> Path:
        return self.logs / f"{launch}.err"

    def attempt(self, launch: int) -> Path:
        """The folder of a launch that is more than a plain command."""
        return self.path / "attempts" / str(launch)

    def prompt(self, launch: int) -> Path:
        """The whole prompt of an agent, or the work order of a turn."""
        return self.attempt(launch) / "prompt.md"

    def inbox(self, launch: int) -> Path:
        """Messages for a running agent: one JSON string a line."""
        return self.attempt(launch) / "inbox.jsonl"

    def whereabouts(self, launch: int) -> Path:
        """One line: which worker has the launch, why none has, or which lock it waits for."""
        return self.logs / f"{launch}.where"

    def channel(self, name: str) -> Path:
        """The path for a Unix socket or a named pipe of this run.

        Not in the run's folder, which must stay easy to copy and may be too deep for a socket.
        """
        run = self.path.stat()
        return private_folder() / f"{run.st_dev:x}-{run.st_ino:x}.{name}"

    def store(self, data: bytes, *, json: bool = False) -> Ref:
        """Write bytes to disk under their digest, so that the journal can refer to them."""
        ref = ref_to(data, json=json)
        target = self.path / ref.path
        target.parent.mkdir(exist_ok=True)
        write_atomic(target, data, sync=True)
        return ref

    def keep(self, value: Any) -> tuple[Any, Ref | None]:
        """An output as the journal holds it: itself if it is small, else a reference."""
        data = encoded(value)
        if len(data) <= INLINE_BYTES:
            return value, None
        return None, self.store(data, json=not isinstance(value, str))

    def load(self, ref: Ref) -> Any:
        """The whole output behind a reference. Raises ValueError if it is not what was kept."""
        ref.require_whole()
        try:
            with (self.path / ref.path).open("rb") as file:
                data = file.read(ref.size)
        except OSError as error:
            raise ValueError(f"{self.path / ref.path} cannot be read: {error.strerror}") from None
        if hashlib.sha256(data).hexdigest() != ref.sha256:
            raise ValueError(f"{self.path / ref.path} has changed since it was recorded")
        return msgspec.json.decode(data) if ref.json else data.decode(errors="replace")

    def file(self, value: Any, ref: Ref | None) -> str:
        """The path of a file that holds a whole output. Public, through `piton.extensions`."""
        ref = ref or self.store(encoded(value))
        ref.require_whole()
        return str(self.path / ref.path)


def private_folder() -> Path:
    """The folder for the sockets, pipes and locks of all this user's runs.

    It is under /tmp, since two processes may have different $TMPDIRs. $TMPDIR is the fallback.
    If neither can be written, the /tmp path is returned all the same.
    """
    return next(filter(_make_private, channel_folders()), shared_channels())


def shared_channels() -> Path:
    return Path(f"/tmp/piton-{os.getuid()}")


def keeper_pipes(folder: RunFolder) -> Path:
    """The folder through which runners reach a keeper whose sandbox forbids Unix sockets."""
    return folder.path / "keeper.pipes"


def channel_folders() -> list[Path]:
    """The folders for sockets and pipes, in order of preference."""
    shared = shared_channels()
    return [shared, Path(os.environ.get("TMPDIR") or "/tmp", shared.name).absolute()]


def _make_private(folder: Path) -> bool:
    """Make a folder that only this user can enter. False if it cannot be written."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError:
        return False
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise Unavailable(f"{folder} is not private to you. Remove it and try again.")
    return os.access(folder, os.W_OK)


def write_atomic(target: Path, data: bytes, *, sync: bool = False, mode: int | None = None) -> None:
    """Replace a file whole or not at all. With `sync`, wait until it is on the disk."""
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("wb") as file:
            if mode is not None:
                draft.chmod(mode)
            file.write(data)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise


def digest_of(path: Path) -> str:
    return size_and_digest(path)[1]


def size_and_digest(path: Path, most: int = sys.maxsize) -> tuple[int, str]:
    """The size and SHA-256 of a file, or of its first `most` bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(min(1 << 20, most - file.tell())):
            digest.update(chunk)
        return file.tell(), digest.hexdigest()


def size_of(path: str | Path) -> int:
    """A log that nothing has written to is absent, and has the size 0."""
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def read_end(log: Path, most: int) -> tuple[int, bytes]:
    """The offset of a log's last `most` bytes, and those bytes. An absent log is empty."""
    try:
        with log.open("rb") as file:
            offset = file.seek(max(file.seek(0, os.SEEK_END) - most, 0))
            return offset, file.read(most)
    except FileNotFoundError:
        return 0, b""
