"""A turn's work order as an MCP client should read it: with tools in place of shell commands."""

import json
import re
import shlex
from typing import Any

from piton.control.views.pending import HAND_IN

_LAST_RULE = re.compile(rf"(?<=\n- {HAND_IN})piton submit .*(?=\n\Z)")
# The commands that the library's panels suggest.
_IN_PANELS = re.compile(r"`piton (panel room|skills new|skills check)[^`\n]*`")


def with_tools(data: Any, *, panel: bool) -> Any:
    """A tool's result, as plain data, with each work order in it reworded."""
    if isinstance(data, list | tuple):
        return [with_tools(one, panel=panel) for one in data]
    if not isinstance(data, dict):
        return data
    if data.get("reason") == "turn" and isinstance(data.get("text"), str):
        return data | {"text": _reworded(data["text"], panel=panel)}
    return {key: with_tools(value, panel=panel) for key, value in data.items()}


def _reworded(text: str, *, panel: bool) -> str:
    def hand_in(command: re.Match[str]) -> str:
        _, _, run, node, *_ = shlex.split(command[0])
        arguments = json.dumps({"run": run, "node": node}, ensure_ascii=False)
        tool = "panel_resume" if panel else f"submit with {arguments}"
        return f"call the tool {tool}. If you add your answer as `text`, it writes the file."

    if panel:
        text = _IN_PANELS.sub(lambda found: f"the tool {found[1].replace(' ', '_')}", text)
    return _LAST_RULE.sub(hand_in, text)
