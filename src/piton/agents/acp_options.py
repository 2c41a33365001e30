"""The `options` of an agent that speaks the Agent Client Protocol."""

from typing import Any, Literal

import msgspec


class Options(msgspec.Struct):
    # Folders that stay writable in the sandbox.
    state: tuple[str, ...] = ()
    # Settings of OpenCode's own opencode.json.
    config: dict[str, Any] = {}
    # The id of the way to log in, for an agent that asks for one and offers several.
    auth_method: str | None = None
    # What the agent's token counts cover. The protocol says both, and agents differ.
    usage: Literal["turn", "session"] = "turn"
