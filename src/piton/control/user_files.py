"""Writing a file that belongs to the user."""

from pathlib import Path

from piton.folder import write_atomic


def write_whole(path: Path, content: bytes, mode: int | None = None) -> None:
    """Replace the file atomically, so that a full disk cannot destroy its old content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, content, mode=mode)
