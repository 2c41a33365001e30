"""Any program as an agent: the prompt on standard input, the answer on standard output."""

import codecs
import io
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from piton.agents import failures, instructions, keys, program
from piton.agents.base import BuiltIn
from piton.agents.protocol import AgentError, Answer, Caller, Progress, Request
from piton.agents.transcript import Transcript
from piton.graph.ansi import without_colour
from piton.graph.results import Usage

# EX_TEMPFAIL and EX_NOPERM of sysexits.h.
EXIT_QUOTA = 75
EXIT_AUTH = 77
# Seconds of silence after which a program that has answered is ended.
LINGER = 10.0


class Options(msgspec.Struct):
    # Folders that stay writable in the sandbox.
    state: tuple[str, ...] = ()


class Report(msgspec.Struct):
    """What the program may write to the file $PITON_AGENT_REPORT."""

    tokens: Annotated[int, msgspec.Meta(ge=0)] | None = None
    output_tokens: Annotated[int, msgspec.Meta(ge=0)] | None = None
    cost_usd: Annotated[float, msgspec.Meta(ge=0)] | None = None
    model: str | None = None
    retry_at: float | None = None
    # The answer is complete, although the program's standard output is still open.
    done: bool = False


class Command(BuiltIn):
    options = Options
    example_command = '["./my-agent"]'

    def run(self, request: Request, caller: Caller) -> Answer:
        keys.api_key(request)
        prompt = instructions.before_prompt(request)
        reports: list[Report] = []
        while True:
            answer = _ask(request, prompt, reports, caller)
            if (follow_up := caller.follow_up(answer)) is None:
                return answer
            # The program remembers nothing, so it is told the conversation so far.
            prompt += f"\n\n---\n\nYou answered:\n\n{answer.text}\n\n---\n\n{follow_up}"


def _ask(request: Request, prompt: str, reports: list[Report], caller: Caller) -> Answer:
    state = msgspec.convert(request.agent.options, Options).state
    argv = program.command_line(request, (), program.folders(request, state))
    report_file = request.scratch / f"report-{len(reports)}.json"
    printed, transcript = io.StringIO(), Transcript(caller)
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    env = _environment(request, report_file)
    heard_at, lingered = time.monotonic(), False

    def show(text: str) -> None:
        nonlocal heard_at
        heard_at = time.monotonic()
        transcript.stream(text)

    with program.Program(argv, request.cwd, env, lambda data: show(decode(data))) as child:
        child.write(prompt)
        child.end_input()
        for line in child.lines():
            if line:
                printed.write(line)
                show(line)
                if printed.tell() > program.MAX_LINE_BYTES:
                    raise program.too_long("the answer")
            elif not _has_answered(child, report_file, printed):
                heard_at = time.monotonic()
            elif time.monotonic() > heard_at + LINGER:
                lingered = True
                child.stop()
    if lingered:
        transcript.note("the program had answered but did not exit, so it was ended")
    transcript.end_line()
    reports.append(report := _read(report_file))
    caller.report(Progress(usage=_total(reports), model=report.model or request.agent.model))

    text = without_colour(printed.getvalue()).strip()
    exited = child.exit_message(request.agent.command[0])
    code = 0 if lingered else child.process.returncode
    if code == EXIT_AUTH:
        raise AgentError("auth", exited)
    if code == EXIT_QUOTA:
        raise AgentError("quota", exited, report.retry_at or failures.reset_time(child.errors))
    failures.refuse_notice(text, report.retry_at)
    if code:
        failures.refuse_notice(child.errors, report.retry_at)
        raise AgentError("agent", exited)
    return Answer(text)


def _has_answered(child: program.Program, report_file: Path, printed: io.StringIO) -> bool:
    if child.output_ended and (printed.tell() or child.has_partial_line):
        return True
    # The report may be half written.
    with suppress(AgentError):
        return _read(report_file).done
    return False


def _environment(request: Request, report_file: Path) -> dict[str, str]:
    schema_file = request.scratch / "schema.json"
    if request.schema is not None:
        schema_file.write_text(json.dumps(request.schema))
    values = {
        "REPORT": report_file,
        "ACCESS": "write" if request.writable else "read",
        "TOOLS": ",".join(request.tools),
        "MODEL": request.agent.model,
        "BASE_URL": request.agent.base_url,
        "BUDGET_USD": request.budget_usd,
        "SCHEMA": None if request.schema is None else schema_file,
    }
    own = {f"PITON_AGENT_{name}": str(value) for name, value in values.items() if value is not None}
    return {**request.env, **own}


def _read(report_file: Path) -> Report:
    try:
        return msgspec.json.decode(report_file.read_text("utf-8-sig").strip() or "{}", type=Report)
    except FileNotFoundError:
        return Report()
    except (OSError, ValueError) as error:
        raise AgentError("agent", f"$PITON_AGENT_REPORT is not a valid report: {error}") from None


def _total(reports: list[Report]) -> Usage:
    costs = [report.cost_usd for report in reports if report.cost_usd is not None]
    tokens = sum(report.tokens or 0 for report in reports)
    written = sum(report.output_tokens or 0 for report in reports)
    return Usage(tokens, sum(costs) if costs else None, written or None)
