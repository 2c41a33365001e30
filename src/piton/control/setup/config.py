"""`piton config`: show the layers, and change one of them."""

import difflib
import os
import re
import shlex
import shutil
import time
import tomllib
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from stat import S_IMODE
from typing import Any, Literal, get_args

import msgspec
import tomlkit
from msgspec.structs import replace
from platformdirs import user_state_path

from piton.control.library.trust import own_edit
from piton.control.user_files import write_whole
from piton.errors import InvalidGraph, NotFound, Problem, Refused, Unavailable, did_you_mean
from piton.formats import config as files
from piton.formats.config import Key
from piton.graph.config import Config
from piton.graph.model import Node, Tier

LayerName = Literal["user", "project"]

_COMMENTED_TABLE = re.compile(r"\s*#\s*\[[^\]]+\]\s*(#.*)?")


class Setting(msgspec.Struct, frozen=True):
    key: str
    value: Any
    # False if a higher layer replaces it, or replaces the agent that it was chosen for.
    in_force: bool


class LayerView(msgspec.Struct, frozen=True):
    name: str
    path: str
    exists: bool
    settings: tuple[Setting, ...]


class Choice(msgspec.Struct, frozen=True):
    """The agent and model of a tier. With no model, the agent's program chooses one."""

    agent: str | None
    model: str | None


class ConfigView(msgspec.Struct, frozen=True):
    # Lowest first.
    layers: tuple[LayerView, ...]
    # For "default" and for each tier.
    choices: dict[str, Choice]
    merged: dict[str, Any]


class Edit(msgspec.Struct, frozen=True):
    """A change to one layer that has been checked. `write_config` makes it."""

    layer: LayerName
    path: str
    before: str
    after: str
    diff: str
    written: bool = False
    # Where the file's earlier content was kept.
    backup: str | None = None


def show_config(workspace: Path) -> ConfigView:
    layers = files.read_layers(workspace)
    config = files.combine(layers)
    merged = dict(files.leaves(files.merge(layers)))
    views, above = [], set[Key]()
    for layer in reversed(layers):
        own = dict(files.leaves(layer.table))
        settings = (
            Setting(_dotted(key), value, key in merged and key not in above)
            for key, value in own.items()
        )
        views.append(LayerView(layer.name, str(layer.path), layer.path.exists(), tuple(settings)))
        above |= own.keys()
    choices = {tier or "default": _choice(config, tier) for tier in (None, *get_args(Tier))}
    return ConfigView(tuple(reversed(views)), choices, _as_table(config))


def get_config(workspace: Path, key: str) -> Any:
    """The value in force, which may be a table."""
    table = value = _as_table(files.load_config(workspace))
    for name in _parsed_key(key):
        if not isinstance(value, dict) or value.get(name) is None:
            near = did_you_mean(key, (_dotted(one) for one, held in files.leaves(table) if held))
            raise NotFound(f"{key} is not set.{near} `piton config` shows what is.")
        value = value[name]
    return value


def config_text(workspace: Path, layer: LayerName) -> str:
    return files.read_text(files.config_paths(workspace)[layer])


def edit_config(
    workspace: Path, layer: LayerName, values: Mapping[str, str], remove: Sequence[str] = ()
) -> Edit:
    """Set and remove dotted keys, keeping comments and layout. Nothing is written yet."""
    path, before = files.config_paths(workspace)[layer], config_text(workspace, layer)
    try:
        document = tomlkit.parse(before)
    except (tomlkit.exceptions.TOMLKitError, RecursionError) as error:
        advice = "Fix it with `piton config edit`."
        message = f"this is not valid TOML: {error}. {advice}"
        raise InvalidGraph([Problem(message, str(path))]) from None
    for key in remove:
        if not _remove(document, _parsed_key(key)):
            held = (_dotted(key) for key, _ in files.leaves(document))
            other = "Add --user" if layer == "project" else "Leave out --user"
            raise NotFound(
                f"{key} is not set in {path}.{did_you_mean(key, held)} "
                f"{other} to change the other layer."
            )
    for key, text in values.items():
        without = tomlkit.dumps(document)
        _set(document, _parsed_key(key), _value(_parsed_key(key), text))
        document = tomlkit.parse(_above_commented_tables(without, tomlkit.dumps(document)))
    together = " To set keys that need each other, give several KEY VALUE pairs at once."
    hint = together if [key.startswith("agents.") for key in values] == [True] else ""
    return replace_config(workspace, layer, before, tomlkit.dumps(document), hint)


def replace_config(
    workspace: Path, layer: LayerName, before: str, after: str, hint: str = ""
) -> Edit:
    """Refuse new text that adds a problem. Old problems may stay, to be fixed one by one."""
    path = files.config_paths(workspace)[layer]
    known = {problem.message for problem in _problems(workspace, layer, before)}
    if new := [one for one in _problems(workspace, layer, after) if one.message not in known]:
        raise InvalidGraph([*new, Problem(f"Nothing was changed.{hint}")])
    name = str(path)
    diff = difflib.unified_diff(before.splitlines(), after.splitlines(), name, name, lineterm="")
    return Edit(layer, str(path), before, after, "\n".join(diff))


def write_config(workspace: Path, edit: Edit) -> Edit:
    if config_text(workspace, edit.layer) != edit.before:
        raise Refused(f"{edit.path} has changed since the preview. Nothing was written; try again.")
    if edit.after == edit.before:
        return edit
    # A link, as to a folder of dotfiles, stays a link.
    target = Path(edit.path).resolve()
    try:
        with own_edit(workspace) if edit.layer == "project" else nullcontext():
            content, backup, mode = edit.after.encode(), None, None
            if target.exists():
                backup, mode = _back_up(target, edit.layer), S_IMODE(target.stat().st_mode)
                if b"\r\n" in target.read_bytes():
                    content = content.replace(b"\n", b"\r\n")
            write_whole(target, content, mode)
    except OSError as error:
        name = error.filename or target
        raise Unavailable(f"{name} cannot be written: {error.strerror}.") from None
    return replace(edit, written=True, backup=backup)


def _back_up(path: Path, layer: LayerName) -> str:
    folder = user_state_path("piton") / "config-backups"
    folder.mkdir(parents=True, exist_ok=True)
    name = f"{layer}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.toml"
    return str(shutil.copy(path, folder / name))


def _choice(config: Config, tier: Tier | None) -> Choice:
    chosen = config.tiers.get(tier) if tier else None
    name = (chosen and chosen.agent) or config.agent
    return Choice(name, name and config.resolve(Node("", "agent", tier=tier)).model)


def _as_table(config: Config) -> dict[str, Any]:
    return {name: msgspec.to_builtins(getattr(config, name)) for name in files.SETTINGS}


def _problems(workspace: Path, edited: LayerName, text: str) -> Sequence[Problem]:
    try:
        layers = []
        for name, path in files.config_paths(workspace).items():
            if name == edited:
                layers.append(files.parse_layer(name, path, text))
                # The user's file serves other projects too, so it must be valid by itself.
                files.combine(layers)
            else:
                with suppress(InvalidGraph):
                    layers.append(files.parse_layer(name, path, files.read_text(path)))
        files.combine(layers)
    except InvalidGraph as error:
        return error.problems
    return ()


def _parsed_key(text: str) -> Key:
    with suppress(ValueError):
        [(key, _)] = files.leaves(tomllib.loads(f"{text} = 0"))
        return key
    raise Refused(f"{text!r} is not a key. Write one such as agent or tiers.high.model.")


def _dotted(key: Key) -> str:
    return tomlkit.key(key).as_string().strip()


def _value(key: Key, text: str) -> Any:
    """Convert typed text to the key's type: `4.1` stays text for `model`, `a b` is a list."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refused(f"the value of {_dotted(key)} is not UTF-8 text.") from None
    candidates = list(_candidates(text, commas=key[-1] != "command"))
    return next((one for one in candidates if files.fits(key, one)), candidates[0])


def _candidates(text: str, *, commas: bool) -> Iterator[Any]:
    with suppress(ValueError, RecursionError):
        [value] = tomllib.loads(f"value = {text}").values()
        if isinstance(value, str | int | float | list | dict):
            yield value
    yield text
    with suppress(ValueError):
        yield shlex.split(text.replace(",", " ") if commas else text)


def _set(table: MutableMapping[str, Any], key: Key, value: Any) -> None:
    *parents, last = key
    for depth, name in enumerate(parents, 1):
        if name not in table:
            inline = isinstance(table, tomlkit.items.InlineTable)
            table[name] = tomlkit.inline_table() if inline else tomlkit.table(depth < len(parents))
        table = table[name]
        if not isinstance(table, MutableMapping):
            raise Refused(f"{_dotted(key[:depth])} is a value, so it has no key {key[depth]}.")
    table[last] = value


def _above_commented_tables(before: str, after: str) -> str:
    """Move a new key up past tables such as `# [agents.local]`, which would take it in if they
    were uncommented. tomlkit puts it below all the comments of its own table."""
    old, new = before.rstrip().split("\n"), after.rstrip().split("\n")
    pairs = enumerate(zip(old, new, strict=False))
    start = next((at for at, (a, b) in pairs if a != b), len(old))
    end = start + len(new) - len(old)
    added = [line for line in new[start:end] if line]
    if not added or added[0].startswith("[") or new[end:] != old[start:]:
        return after
    place = None
    for at in reversed(range(start)):
        if old[at].strip() and not old[at].lstrip().startswith("#"):
            break
        # The comment just above a table describes it.
        if _COMMENTED_TABLE.fullmatch(old[at]) or (place == at + 1 and old[at].strip()):
            place = at
    if place is None:
        return after
    if place and not old[place - 1].strip():
        place -= 1
    return "\n".join([*old[:place], *added, *old[place:], ""])


def _remove(table: Any, key: Key) -> bool:
    """Remove a key, and the tables that this leaves empty. False if it was not there."""
    if not isinstance(table, MutableMapping) or key[0] not in table:
        return False
    if key[1:] and not _remove(table[key[0]], key[1:]):
        return False
    if not key[1:] or not table[key[0]]:
        del table[key[0]]
    return True
