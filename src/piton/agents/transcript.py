"""The one layout of every backend's transcript: prose as it is, and a line for each action."""

import json
from typing import Any

from piton.agents.protocol import Caller

WIDTH = 200
RESULT_LINES = 4
# The arguments that say best what a tool call does.
_SUBJECTS = ("command", "file_path", "filePath", "pattern", "path", "url", "query", "description")


class Transcript:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._mid_line = False

    def stream(self, text: str) -> None:
        """A piece of the agent's prose."""
        if text:
            self._caller.say(text)
            self._mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._mid_line:
            self.stream("\n")

    def prose(self, text: str) -> None:
        self.end_line()
        self.stream(text)
        self.end_line()

    def note(self, text: str) -> None:
        self.prose(f"[{_short(text)}]")

    def tool(self, name: str, arguments: Any = "") -> None:
        if isinstance(arguments, dict):
            subjects = (arguments[key] for key in _SUBJECTS if key in arguments)
            arguments = next(subjects, json.dumps(arguments, ensure_ascii=False))
        self.prose(_short(f"> {name} {arguments}"))

    def result(self, text: str, *, failed: bool = False) -> None:
        lines = text.strip().splitlines() or (["failed"] if failed else [])
        shown = [_cut(line) for line in lines[:RESULT_LINES]]
        if len(lines) > RESULT_LINES:
            shown.append(f"… {len(lines) - RESULT_LINES} more lines")
        self.prose("".join(f"  {'!' if failed else '|'} {line}\n" for line in shown))


def _short(text: str) -> str:
    return _cut(" ".join(text.split()))


def _cut(line: str) -> str:
    # Between words only: half of a secret would no longer be recognised and masked.
    return line if len(line) <= WIDTH else f"{line[:WIDTH].rpartition(' ')[0]} …"
