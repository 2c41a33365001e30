"""A command's output as the journal holds it, and the last lines of its logs."""

import codecs
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.execution import capture
from piton.execution.masking import Masker
from piton.folder import RunFolder, read_end, size_and_digest
from piton.graph.results import CUT_SUMMARY, INLINE_BYTES, SUMMARY_CHARS, Ref

TAIL_BYTES = 4 << 10
TAIL_LINES = 40
# The longest message of a failure.
MESSAGE_CHARS = 2000


class BadOutput(Exception):
    """$PITON_OUTPUT holds something other than JSON. The message is for the user."""


def output_file(folder: RunFolder, launch: int) -> Path:
    """The value of $PITON_OUTPUT. The executor makes its folder; the command makes the file."""
    return folder.logs / f"{launch}.json"


def command_output(
    folder: RunFolder, launch: int, secrets: Sequence[str] = (), *, stdout: Path | None = None
) -> tuple[Any, Ref | None]:
    """The JSON in $PITON_OUTPUT, else standard output less its final newline.

    `stdout` is a file in the run's folder that is masked already; by default the launch's log.
    """
    path = output_file(folder, launch)
    Masker(secrets).file(path)
    return json_or_text(folder, path, stdout or folder.stdout(launch))


def json_or_text(folder: RunFolder, path: Path, stdout: Path) -> tuple[Any, Ref | None]:
    """As `command_output`, from two files that are masked already."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8) if path.is_file() else b""
    if not data.strip():
        return text_output(folder, stdout)
    try:
        return folder.keep(msgspec.json.decode(data))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        start = data[:80].decode(errors="replace").strip()
        raise BadOutput(
            f"$PITON_OUTPUT does not hold one JSON value ({error}). It begins {start!r}. "
            "Write JSON there, or print plain text to standard output."
        ) from None


def text_output(folder: RunFolder, log: Path) -> tuple[str | None, Ref | None]:
    """A log as an output: its text if that is small, else a reference to the log file."""
    try:
        file = log.open("rb")
    except FileNotFoundError:
        return "", None
    with file:
        head = _strip_final_newline(file.read(INLINE_BYTES + 3))
        text = None
        if len(head) <= INLINE_BYTES:
            try:
                return head.decode(), None
            except UnicodeDecodeError:
                # The text is for reading; the reference keeps the bytes for `nodes.ID.file`.
                text = head.decode(errors="replace")
        size = file.seek(max(file.seek(0, os.SEEK_END) - 2, 0))
        size += len(_strip_final_newline(file.read()))
    ref = ref_to_file(folder, log, size)
    if capture.was_cut(log):
        ref = replace(ref, summary=(CUT_SUMMARY + ref.summary)[:SUMMARY_CHARS], cut=True)
    return text, ref


def ref_to_file(folder: RunFolder, path: Path, most: int = sys.maxsize) -> Ref:
    """A reference to a file in the run's folder, or to its first bytes. The file is synced."""
    with path.open("rb") as file:
        summary = file.read(min(most, SUMMARY_CHARS * 4)).decode(errors="replace")[:SUMMARY_CHARS]
        os.fsync(file.fileno())
    return Ref(str(path.relative_to(folder.path)), *size_and_digest(path, most), summary)


def _strip_final_newline(data: bytes) -> bytes:
    return data[:-2] if data.endswith(b"\r\n") else data.removesuffix(b"\n")


def tail(*logs: Path) -> str:
    """The last lines of the logs that exist, in order, within TAIL_BYTES in all."""
    ends = [end for log in logs if (end := read_end(log, TAIL_BYTES)[1].rstrip())]
    parts = []
    for end in ends:
        # Three bytes replace each byte that is not UTF-8, so the text is what gets measured.
        data = end.decode(errors="replace").encode()[1 - TAIL_BYTES // len(ends) :]
        parts += data.decode(errors="ignore").split("\n")[-TAIL_LINES // len(ends) :]
    return "\n".join(parts)
