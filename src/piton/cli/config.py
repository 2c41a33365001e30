"""`piton config`."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from piton.cli.common import Session, verb
from piton.cli.text import plain, say, table, warn
from piton.control.setup import config as control
from piton.control.setup.config import ConfigView, Edit, LayerName
from piton.errors import InvalidGraph, Refused

ACTIONS = ("show", "get", "set", "unset", "edit")
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@verb()
@click.argument("action", type=click.Choice(ACTIONS), default="show")
@click.argument("words", nargs=-1, metavar="[KEY [VALUE]]...")
@click.option("--user", is_flag=True, help="Change your own config, not the project's.")
@click.option("--dry-run", is_flag=True, help="Show the change and write nothing.")
@click.option("-y", "--yes", is_flag=True, help="On a terminal, write without asking.")
def config(
    session: Session, action: str, words: Sequence[str], user: bool, dry_run: bool, yes: bool
) -> None:
    """Show the config, or change it after a preview.

    \b
    piton config                       each config file, and each tier's agent
    piton config get KEY               one value, such as tiers.high.model
    piton config set KEY VALUE...      several pairs make one change
    piton config unset KEY...
    piton config edit                  in $VISUAL or $EDITOR
    """
    workspace = session.project.workspace
    layer: LayerName = "user" if user else "project"
    match action, words:
        case "show", []:
            view = control.show_config(workspace)
            return session.emit(view) if session.json else say(*_layers(view))
        case "get", [key]:
            value = control.get_config(workspace, key)
            return (
                say(value) if isinstance(value, str) and not session.json else session.emit(value)
            )
        case "set", [_, *_]:
            edit = control.edit_config(workspace, layer, dict(_pairs(words)))
        case "unset", [_, *_]:
            edit = control.edit_config(workspace, layer, {}, words)
        case "edit", []:
            edit = _in_editor(workspace, layer)
        case _:
            wanted = {"get": "one KEY", "set": "KEY VALUE", "unset": "a KEY"}
            raise click.UsageError(f"config {action} takes {wanted.get(action, 'no key')}.")
    if not session.json:
        _preview(edit)
    asks = sys.stdin.isatty() and not (yes or session.json)
    if edit.before != edit.after and not dry_run and (not asks or click.confirm("Write this?")):
        edit = control.write_config(workspace, edit)
    return session.show(edit, _outcome(edit))


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """`KEY VALUE` or `KEY=VALUE`."""
    rest = iter(words)
    for word in rest:
        key, joined, attached = word.partition("=")
        value = attached if joined else next(rest, None)
        if value is None:
            raise click.UsageError(f'"{key}" has no value. Quote a value that holds spaces.')
        yield key, value


def _in_editor(workspace: Path, layer: LayerName) -> Edit:
    before = text = control.config_text(workspace, layer)
    while True:
        text = click.edit(text, extension=".toml", require_save=False) or ""
        try:
            return control.replace_config(workspace, layer, before, text)
        except InvalidGraph as error:
            if not sys.stdin.isatty():
                raise
            warn(error)
            if not click.confirm("Edit it again?", default=True):
                raise Refused("the edit was dropped.") from None


def _layers(view: ConfigView) -> Iterator[str]:
    for layer in view.layers:
        empty = " (empty)" if layer.exists else " (no such file)"
        yield f"{layer.name}: {plain(layer.path)}{'' if layer.settings else empty}"
        for setting in layer.settings:
            value = json.dumps(setting.value, ensure_ascii=False, default=str)
            yield plain(f"  {setting.key} = {value}{'' if setting.in_force else '  (overridden)'}")
    named = view.merged["agents"]
    yield ""
    yield plain(f"agents: {', '.join(name for name in named if 'backend' in named[name])}")
    yield plain(f"roles:  {', '.join(name for name in named if 'backend' not in named[name])}")
    yield ""
    rows = (
        (tier, one.agent or "none found", one.model or ("its own choice" if one.agent else ""))
        for tier, one in view.choices.items()
    )
    yield from table([("TIER", "AGENT", "MODEL"), *rows])


def _preview(edit: Edit) -> None:
    for line in edit.diff.splitlines():
        click.secho(plain(line, lines=True), fg=_COLOURS.get(line[:1]))


def _outcome(edit: Edit) -> str:
    if edit.written:
        return f"Wrote {edit.path}." + (f" The old file is {edit.backup}" if edit.backup else "")
    return "Nothing to change." if edit.before == edit.after else "Nothing was written."
