"""The reference of commands, from their click declarations."""

import inspect
import re

import click

from piton.cli import piton

# Nearly every command has these, so the page describes them once.
COMMON = {"--help", "--json", "--runs-root"}


def tables():
    context = click.Context(piton, info_name="piton")
    commands = {name: piton.get_command(context, name) for name in piton.list_commands(context)}
    rows = [
        f"| [`{name}`](#piton-{name}) | {escaped(command.get_short_help_str(200))} |"
        for name, command in commands.items()
    ]
    sections = [part for pair in commands.items() for part in described(*pair, context)]
    return {
        "commands": "\n\n".join(["\n".join(["| Command | Does |", "|---|---|", *rows]), *sections])
    }


def described(name, command, parent):
    context = click.Context(command, parent, name, **command.context_settings)
    path = " ".join([*names(parent), name])
    yield f"{'##' if parent.parent is None else '###'} {path}"
    yield f"`{' '.join([path, *command.collect_usage_pieces(context)])}`"
    for paragraph in filter(None, inspect.cleandoc(command.help or "").split("\n\n")):
        # click keeps the layout of a paragraph that starts with \b.
        yield f"```text{paragraph[1:]}\n```" if paragraph[0] == "\b" else escaped(paragraph)
    options = [one for one in command.params if isinstance(one, click.Option)]
    options = [one for one in options if not COMMON.intersection(one.opts)]
    records = filter(None, (one.get_help_record(context) for one in options))
    if rows := [f"| `{flags}` | {escaped(text)} |" for flags, text in cells(records)]:
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            yield from described(inner, command.get_command(context, inner), context)


def names(context):
    return [*names(context.parent), context.info_name] if context else []


def cells(records):
    return ([" ".join(cell.split()).replace("|", r"\|") for cell in one] for one in records)


def escaped(text):
    """Help text as Markdown: outside backticks, `<` and `*` are plain characters."""
    return re.sub(r"(`[^`]*`)|[<*]", lambda found: found[1] or f"\\{found[0]}", text)
