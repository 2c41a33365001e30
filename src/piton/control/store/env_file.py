"""Reading the file that `--env-file` names. No message quotes it, since it may hold secrets."""

import io
import os
from pathlib import Path

from piton.errors import InvalidGraph, Problem

MAX_BYTES = 1 << 20


def read_env_file(path: str) -> dict[str, str]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = _text(Path(path))
    for entry in parse_stream(io.StringIO(text)):
        written = entry.original.string
        bad_name = entry.key is not None and not entry.key.replace(".", "_").isidentifier()
        if entry.error or bad_name or "\0" in written:
            blank_lines = written[: -len(written.lstrip())].count("\n")
            message = "this line is not of the form NAME=VALUE. Check its name and its quotes."
            raise InvalidGraph([Problem(message, path, entry.original.line + blank_lines)])
    values = dotenv_values(stream=io.StringIO(text))
    # As Python decodes the environment, so that a node gets the file's bytes in any locale.
    return {
        os.fsdecode(name.encode()): os.fsdecode(value.encode(errors="surrogateescape"))
        for name, value in values.items()
        if value is not None
    }


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            why = "is larger than 1 MiB. Check that it is the right file"
        elif path.is_file() or path.samefile(os.devnull):
            return path.read_text(encoding="utf-8-sig")
        else:
            why = "must be a regular file, since each resume reads it again"
    except UnicodeDecodeError:
        why = "is not UTF-8 text. Save it as UTF-8"
    except OSError as error:
        why = f"cannot be read: {error.strerror}. Restore it, or name another with --env-file"
    raise InvalidGraph([Problem(f"the run's env file {why}.", str(path))])
