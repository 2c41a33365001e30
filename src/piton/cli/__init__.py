"""The command line: parse, call `control`, present. A verb's module is loaded when it is used."""

import io
import json
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import cast

import click

from piton import other_systems
from piton.cli.text import on_github_actions, plain
from piton.errors import InvalidGraph, PitonError, did_you_mean

# The commands under each heading of --help. A new verb in `control/verbs/` needs no entry here:
# it is listed under "Decide".
VERBS = {
    "Run": "run resume retry step",
    "Decide": "approve deny revise submit resolve send takeover amend rewind limit pause cancel",
    "Read": "status runs logs next wait report diff journal audit stats",
    "Check and translate": "validate show convert import export schema",
    "Set up and author": (
        "demo init config doctor gc library trust auto brief skills panel completion"
    ),
    "Serve": "serve ui mcp worker",
}
# Modules that hold several commands. Any other command is in the module of its own name, or else
# is made by `verbs.py`. Its function has the command's name, or that and "_".
_MODULES = {
    "read": "status runs next wait journal audit",
    "authoring": "validate show convert schema",
    "exchange": "import export",
    "setup": "init doctor",
    "library": "trust",
}
FAULT = 70
CLOSED_PIPE = 141


def _verbs_by_heading() -> dict[str, list[str]]:
    from piton.control import verbs

    own = {heading: names.split() for heading, names in VERBS.items()}
    # `salvage` is a flag of `audit`.
    listed = {"salvage", *(name for names in own.values() for name in names)}
    own["Decide"] += [name for name in verbs.names() if name not in listed]
    others = [system.verb for system in other_systems.with_module("cli")]
    return own | ({"Other systems' command lines": others} if others else {})


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [verb for verbs in _verbs_by_heading().values() for verb in verbs]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = next((m for m, names in _MODULES.items() if cmd_name in names.split()), cmd_name)
        listed = any(cmd_name in names.split() for names in VERBS.values())
        if listed and find_spec(f"{__name__}.{module}"):
            found = vars(import_module(f"{__name__}.{module}"))
            return cast(click.Command, found.get(f"{cmd_name}_") or found[cmd_name])
        if listed or cmd_name in _verbs_by_heading()["Decide"]:
            return cast(click.Command, import_module(f"{__name__}.verbs").command(cmd_name))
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

    RUN is a run's id, a graph's name or `last`. Leave it out if only one run could be meant.
    New here? Try `piton demo`.
    """


def main() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if on_github_actions():
        from piton.cli.workflow_commands import disarm_output

        disarm_output()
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
    for problem in problems if on_github_actions() else ():
        from piton.cli.workflow_commands import issue

        issue(sys.stderr, "error", problem.message, file=problem.file, line=problem.line)
    if "--json" in sys.argv:
        found = [problem._asdict() for problem in problems]
        facts = {"error": str(error), "kind": type(error).__name__, "problems": found}
        print(json.dumps(facts | {"exit_code": error.exit_code}))
    return error.exit_code
