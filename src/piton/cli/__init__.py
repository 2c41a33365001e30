"""The command line: parse, call `control`, present. A verb's module is loaded when it is used."""

import io
import os
import sys
from importlib import import_module
from typing import cast

import click

from piton import other_systems
from piton.cli.text import plain
from piton.errors import InvalidGraph, PitonError, did_you_mean

# Heading -> verb -> its module. The command there has the verb's name, or that and "_".
VERBS: dict[str, dict[str, str]] = {
    "Run": {
        "run": "run",
        "resume": "run",
        "retry": "run",
        "step": "run",
    },
    "Decide": {
        "approve": "decide",
        "deny": "decide",
        "submit": "decide",
        "resolve": "decide",
        "send": "decide",
        "amend": "decide",
        "rewind": "decide",
        "limit": "decide",
        "pause": "decide",
        "cancel": "decide",
    },
    "Read": {
        "status": "read",
        "runs": "read",
        "logs": "logs",
        "next": "read",
        "wait": "read",
        "report": "report",
        "diff": "diff",
        "journal": "read",
        "audit": "read",
    },
    "Check and translate": {
        "validate": "authoring",
        "show": "authoring",
        "convert": "authoring",
        "import": "exchange",
        "export": "exchange",
        "schema": "authoring",
    },
    "Set up and author": {
        "demo": "demo",
        "init": "setup",
        "config": "config",
        "doctor": "setup",
        "gc": "gc",
        "library": "library",
        "trust": "library",
        "auto": "auto",
        "brief": "brief",
        "skills": "skills",
        "panel": "panel",
        "completion": "completion",
    },
    "Serve": {
        "serve": "serve",
        "ui": "ui",
        "mcp": "mcp",
        "worker": "worker",
    },
}
FAULT = 70
CLOSED_PIPE = 141


def _verbs_by_heading() -> dict[str, list[str]]:
    own = {heading: list(verbs) for heading, verbs in VERBS.items()}
    others = [system.verb for system in other_systems.with_module("cli")]
    return own | ({"Other systems' command lines": others} if others else {})


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [verb for verbs in _verbs_by_heading().values() for verb in verbs]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for verbs in VERBS.values():
            if cmd_name in verbs:
                module = vars(import_module(f"{__name__}.{verbs[cmd_name]}"))
                command: click.Command = module.get(f"{cmd_name}_") or module[cmd_name]
                return command
        for system in other_systems.with_module("cli"):
            if cmd_name == system.verb:
                return cast(click.Command, vars(other_systems.load(system.name, "cli"))[cmd_name])
        if ctx.resilient_parsing:
            return None
        hint = did_you_mean(cmd_name, self.list_commands(ctx))
        if os.path.isfile(cmd_name):
            hint = f" To run that file: piton run {cmd_name}"
        raise click.UsageError(f'there is no verb "{cmd_name}".{hint}', ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, verbs in _verbs_by_heading().items():
            commands = {verb: self.get_command(ctx, verb) for verb in verbs}
            with formatter.section(heading):
                formatter.write_dl(
                    [(v, c.get_short_help_str(70)) for v, c in commands.items() if c]
                )


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="piton-graph", prog_name="piton")
def piton() -> None:
    """Run graphs of commands, coding agents and approvals, and lose no work.

    RUN is a run's id, a graph's name or `last`, and can be left out where only one run fits.
    New here? Try `piton demo`.
    """


def main() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = _dispatch()
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        # What could not be printed would fail once more at exit.
        for fd in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), fd)
        code = CLOSED_PIPE if isinstance(error, BrokenPipeError) else 1
    sys.exit(code)


def _dispatch() -> int:
    if "_PITON_COMPLETE" in os.environ:
        piton.main(prog_name="piton")
    try:
        with piton.make_context("piton", sys.argv[1:]) as context:
            return int(piton.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        print(plain(usage.getvalue(), lines=True), end="", file=sys.stderr)
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        return 130
    except BrokenPipeError:
        raise
    except PitonError as error:
        return _report(error)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        failure = PitonError(f"{where}{error.strerror or error}. Mend that and try again.")
        failure.exit_code = 1
        return _report(failure)
    except Exception:
        import traceback

        print(plain(traceback.format_exc(), lines=True), file=sys.stderr)
        print("error: this is a fault in Piton. What was committed is safe.", file=sys.stderr)
        return FAULT


def _report(error: PitonError) -> int:
    problems = error.problems if isinstance(error, InvalidGraph) else ()
    for line in problems or (error,):
        print(f"error: {plain(str(line), lines=True)}", file=sys.stderr)
    if "--json" in sys.argv:
        import json

        found = [problem._asdict() for problem in problems]
        facts = {"error": str(error), "kind": type(error).__name__, "problems": found}
        print(json.dumps(facts | {"exit_code": error.exit_code}))
    return error.exit_code
