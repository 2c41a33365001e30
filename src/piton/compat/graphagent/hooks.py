"""`hooks.json`, handed to the backends that take hooks in Claude Code's form."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from piton.compat import checks
from piton.compat.checks import Fields, Rule, check_fields, quote
from piton.compat.graphagent.folders import PROJECT, config_home
from piton.compat.graphagent.settings import ConfigOverlay
from piton.errors import did_you_mean
from piton.graph.expressions.values import is_number

Hooks = dict[str, list[dict[str, Any]]]

TIMEOUT = 60
EVENTS = (
    *("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied"),
    *("Setup", "SessionStart", "SessionEnd", "Stop", "StopFailure", "SubagentStart"),
    *("SubagentStop", "UserPromptSubmit", "PreCompact", "PostCompact", "TaskCreated"),
    *("TaskCompleted", "Elicitation", "ElicitationResult", "Notification", "ConfigChange"),
    *("WorktreeCreate", "WorktreeRemove", "InstructionsLoaded", "CwdChanged", "FileChanged"),
)
_TYPES = {"claude": ("command", "http", "prompt", "agent"), "codex": ("command",)}
# GraphAgent matches a tool's name in any letter case. These programs do not.
_TOOLS = {
    name.lower(): name
    for name in ("Bash", "Read", "Edit", "Write", "Glob", "Grep", "WebFetch", "WebSearch", "Task")
}
_GROUP: Fields = {
    "matcher": checks.STRING.optional,
    "hooks": checks.list_of(checks.OBJECT, "a list of objects"),
}
_SECONDS = Rule(lambda value: is_number(value) and value > 0, "a number of seconds")
_HOOK: Fields = {"type": checks.TEXT, "timeout": _SECONDS.optional}
_COMMAND: Fields = {**_HOOK, "command": checks.TEXT}


def add_hooks(overlay: ConfigOverlay, here: Path, trusted: Callable[[Path], bool]) -> None:
    own = config_home() / "hooks.json"
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    files = dict.fromkeys((own, *(folder / PROJECT / "hooks.json" for folder in (here, top))))
    for file in filter(Path.is_file, files):
        # The user's own file cannot have come with a clone.
        if file != own and not trusted(file):
            advice = f"Read them, then run `piton trust` in {file.parent.parent}."
            overlay.warn(f"these hooks do not run, since they are not trusted. {advice}", file)
        elif hooks := _events(overlay.read(file, _faults)):
            _add(overlay, hooks, file)


def _events(content: dict[str, Any]) -> Any:
    listed = content.get("hooks", content)
    if not isinstance(listed, dict):
        return listed
    return {key: each for key, each in listed.items() if key not in ("requireTrust", "$schema")}


def _faults(content: Any) -> Iterator[str]:
    events = _events(content) if isinstance(content, dict) else content
    if not isinstance(events, dict):
        yield "the file must map each event to a list of hooks."
        return
    for event in EVENTS:
        groups = events.get(event, [])
        if not isinstance(groups, list):
            yield f"{event} must be a list."
        for group in groups:
            yield from (fault.message for fault in check_fields(group, _GROUP, event))
            for hook in group["hooks"]:
                fields = _COMMAND if hook.get("type") == "command" else _HOOK
                yield from (b.message for b in check_fields(hook, fields, f"a hook of {event}"))


def _add(overlay: ConfigOverlay, hooks: Hooks, file: Path) -> None:
    for event in [event for event in hooks if event not in EVENTS]:
        overlay.warn(f"there is no event {quote(event)}.{did_you_mean(event, EVENTS)}", file)
        del hooks[event]
    default = overlay.agent_for()[1].backend
    types = {hook["type"] for groups in hooks.values() for g in groups for hook in g["hooks"]}
    if default and (unfit := types.difference(_TYPES.get(default, ()))):
        listed = ", ".join(sorted(unfit))
        overlay.warn(f"the {default} backend does not run hooks of the type {listed}.", file)
    for backend, known in _TYPES.items():
        overlay.add_options(backend, _appending(hooks, known))


def _appending(hooks: Hooks, types: tuple[str, ...]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    def added(options: dict[str, Any]) -> dict[str, Any]:
        merged: Hooks = dict(options.get("hooks", {}))
        for event, groups in hooks.items():
            fitting = [fitted for group in groups if (fitted := _fitted(group, types))["hooks"]]
            if fitting:
                merged[event] = [*merged.get(event, ()), *fitting]
        return {"hooks": merged}

    return added


def _fitted(group: dict[str, Any], types: tuple[str, ...]) -> dict[str, Any]:
    names = group.get("matcher", "*").split("|")
    return {
        "matcher": "|".join(_TOOLS.get(name.strip().lower(), name) for name in names),
        "hooks": [{"timeout": TIMEOUT} | hook for hook in group["hooks"] if hook["type"] in types],
    }
