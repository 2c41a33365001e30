"""What every verb has in common: `--runs-root`, `--json`, and the way a run is named."""

import functools
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import click
import msgspec
from msgspec import inspect as types

from piton.cli.text import say, warn
from piton.control.project import Project
from piton.control.run import Run
from piton.errors import NotFound

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Session:
    """The options that every command takes, and the project that they point to."""

    def __init__(self, runs_root: Path | None, json: bool, by: str | None = None) -> None:
        self.runs_root, self.json, self.by = runs_root, json, by

    @functools.cached_property
    def project(self) -> Project:
        return Project(runs_root=self.runs_root, by=self.by, channel="cli")

    @property
    def can_ask(self) -> bool:
        """Whether someone at a terminal can be asked a question."""
        return not self.json and sys.stdin.isatty() and sys.stdout.isatty()

    def emit(self, value: Any) -> None:
        """Print a value, or bytes that already hold it, as one line of JSON."""
        data = value if isinstance(value, bytes) else msgspec.json.encode(value, enc_hook=str)
        if sys.stdout.isatty():
            data = msgspec.json.format(data)
        # JSON leaves these control characters as they are, and a terminal may obey them.
        if b"\xc2" in data:
            for code in range(0x80, 0xA0):
                data = data.replace(chr(code).encode(), b"\\u%04x" % code)
        sys.stdout.flush()
        sys.stdout.buffer.write(data + b"\n")
        sys.stdout.buffer.flush()

    def show(self, value: Any, *lines: str) -> None:
        """Print the value if --json was given, and otherwise the lines."""
        if self.json:
            self.emit(value)
        else:
            say(*lines)

    def command(self, *words: str) -> str:
        """A command that the user can type next."""
        root = ("--runs-root", str(self.runs_root)) if self.runs_root else ()
        return shlex.join(("piton", *words, *root))

    def run_and(self, words: Sequence[str], *names: str) -> tuple[Run, list[str]]:
        """Split `[RUN] NAME...`, where the number of words says whether RUN is among them."""
        if len(words) - len(names) not in (0, 1):
            raise click.UsageError(f"expected {' '.join(['[RUN]', *names])}.")
        rest = list(words)
        run = rest.pop(0) if len(words) > len(names) else None
        return self.project.find(run, unended=True), rest

    def run_and_nodes(self, words: Sequence[str]) -> tuple[Run, list[str]]:
        """Split `[RUN] [NODE...]`. A first word that names no run may name a node."""
        try:
            return self.project.find(words[0] if words else None), list(words[1:])
        except NotFound as no_run:
            try:
                run = self.project.find()
                run.node(words[0])
            except (NotFound, IndexError):
                raise no_run from None
            return run, list(words)


class _Command(click.Command):
    """Refuses `--until a --until b`, where click would keep the last value and drop the other."""

    # Settings, which like numbers can have only one value. A later flag overrides an earlier one.
    OVERRIDABLE = ("runs_root", "by", "agent", "timeout", "older_than", "token", "workspace")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Parse once with every such flag collecting its values.
        watched = [p for p in self.params if isinstance(p, click.Option) and self._takes_one(p)]
        for option in watched:
            option.multiple = True
        try:
            given = self.make_parser(ctx).parse_args(list(args))[0]
        finally:
            for option in watched:
                option.multiple = False
        for option in watched:
            values = dict.fromkeys(given.get(option.name or "") or ())
            if len(values) > 1 and not ctx.resilient_parsing:
                raise click.UsageError(
                    f"{option.opts[-1]} takes one value, but was given {' and '.join(values)}. "
                    "Give it once.",
                    ctx,
                )
        return super().parse_args(ctx, args)

    def _takes_one(self, option: click.Option) -> bool:
        number = isinstance(option.type, click.types.IntParamType | click.types.FloatParamType)
        # `--user` is short for `--scope user`, and sets the same value.
        has_flag = any(p.name == option.name and getattr(p, "is_flag", False) for p in self.params)
        return not (option.multiple or has_flag or number or option.name in self.OVERRIDABLE)


def verb(name: str | None = None, **settings: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a function that takes a Session first. It may return an exit code."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def call(runs_root: Path | None, json: bool, by: str | None = None, **rest: Any) -> None:
            if code := function(Session(runs_root, json, by), **rest):
                raise click.exceptions.Exit(code)

        title = name or function.__name__.rstrip("_")
        command: click.Command = click.command(title, **{"cls": _Command} | settings)(call)
        command.params += [
            click.Option(
                ["--runs-root"],
                type=click.Path(path_type=Path, file_okay=False),
                metavar="DIR",
                help="Where runs are kept (default: .piton/runs).",
            ),
            click.Option(["--json"], is_flag=True, help="Print the result as JSON."),
        ]
        return command

    return decorate


def options(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda f, d: d(f), reversed(decorators), function)


def flags_of(request: type[msgspec.Struct]) -> Decorator:
    """An option for each field that is marked with `flag`: see `control/verbs/`."""
    made = []
    for field in cast(types.StructType, types.type_info(request)).fields:
        marked = _without_none(field.type)
        if isinstance(marked, types.Metadata) and marked.extra and marked.extra_json_schema:
            kind, spellings = _without_none(marked.type), marked.extra["spellings"]
            number = click.FLOAT if isinstance(kind, types.FloatType) else None
            option = click.option(
                *spellings or [f"--{field.name.replace('_', '-')}"],
                field.name,
                type=click.IntRange(kind.ge) if isinstance(kind, types.IntType) else number,
                default=field.default,
                is_flag=isinstance(kind, types.BoolType) or None,
                multiple=isinstance(kind, types.VarTupleType),
                metavar=marked.extra["metavar"],
                help=marked.extra_json_schema["description"],
            )
            made.append(option)
    return options(*made)


def _without_none(kind: types.Type) -> types.Type:
    return kind.types[0] if isinstance(kind, types.UnionType) else kind


def run_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    runs = Session(context.params.get("runs_root"), False).project.runs(limit=50)
    names = dict.fromkeys(["last", *(run.name for run in runs), *(run.run for run in runs)])
    return [name for name in names if name.startswith(typed)]


def _run_then_node_names(context: click.Context, word: click.Parameter, typed: str) -> list[str]:
    if not (words := context.params.get("words")):
        return run_names(context, word, typed)
    try:
        run = Session(context.params.get("runs_root"), False).project.find(words[0])
    except NotFound:
        return []
    return [node.id for node in run.nodes(limit=1000) if node.id.startswith(typed)]


run_argument = click.argument("run", required=False, shell_complete=run_names)


def words_argument(metavar: str) -> Decorator:
    return click.argument("words", nargs=-1, metavar=metavar, shell_complete=_run_then_node_names)


as_option = click.option(
    "--as", "by", metavar="NAME", help="The name to record for decisions (default: your user name)."
)
authored = options(
    as_option,
    click.option("--reason", default="", metavar="TEXT", help="Record this reason in the journal."),
)
agent_option = click.option(
    "--agent", metavar="NAME", help="Use this agent for every node. With `host`, you do the work."
)
with_inputs = options(
    click.option(
        "-i",
        "--input",
        "typed",
        multiple=True,
        metavar="NAME=VALUE",
        help="Set an input of the graph.",
    ),
    click.option(
        "--inputs",
        "inputs_file",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Read inputs from this YAML or JSON file.",
    ),
)


def pairs(words: Sequence[str], what: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise click.UsageError(f'"{word}" is not of the form NAME=VALUE, which {what} takes.')
        if found.setdefault(name, value) != value:
            raise click.UsageError(f'{what} was given two values for "{name}". Give it once.')
    return found


def take(flags: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Remove these options from `flags` and return them."""
    return {name: flags.pop(name) for name in names}


def inputs_from(typed: Sequence[str], file: Path | None) -> dict[str, Any]:
    from piton.control.graph_source import Typed, read_inputs

    given = read_inputs(file, warn) if file else {}
    return given | {name: Typed(text) for name, text in pairs(typed, "-i").items()}
