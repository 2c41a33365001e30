"""Run the command of a `run` node or the function of a `call` node, and record its output."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import msgspec

from piton.execution.attempt import answers, process
from piton.execution.attempt.context import Attempt, Failed
from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.commands import arguments, command_text, exit_message
from piton.execution.environment import withheld_hint
from piton.execution.outputs import BadOutput, command_output, tail
from piton.folder import size_of
from piton.graph.model import Command, Graph
from piton.graph.results import FailureClass


def run_command(attempt: Attempt) -> None:
    code, last_lines = _execute(attempt, arguments(attempt.node.body, attempt.node.shell))
    if code:
        hint = variables_hint(attempt, attempt.node.body, last_lines)
        raise Failed("exit", exit_message(code) + (hint and f".{hint}"), last_lines)
    if attempt.order.purpose == "work":
        _apply_schema(attempt, last_lines)


def call_function(attempt: Attempt) -> None:
    node, workdir = attempt.node, attempt.workdir
    request, failure_file = workdir.scratch / "call.json", workdir.scratch / "failure"
    # Built-in graphs run before a repository is trusted, so none of its modules may stand in.
    folders = [] if str(node.body).startswith("piton.") else [str(workdir.cwd), str(workdir.root)]
    call = msgspec.json.encode([node.body, node.args, folders])
    retry_if_disk_full(lambda: request.write_bytes(call))
    script = Path(__file__).with_name("call.py")
    # -B, because a __pycache__ folder would be a change outside the node's scope.
    argv = [sys.executable, "-P", "-B", "-u", str(script), str(request), str(failure_file)]
    code, last_lines = _execute(attempt, argv)
    hint = variables_hint(attempt, "", last_lines) if code else ""
    if failure_file.exists():
        kind, _, message = failure_file.read_text("utf-8").partition(" ")
        raise Failed(cast(FailureClass, kind), message + hint, last_lines)
    if code or not size_of(attempt.output_file):
        raise Failed("exit", f"{node.body} did not return: {exit_message(code)}.{hint}", last_lines)
    _apply_schema(attempt, last_lines)


def variables_hint(attempt: Attempt, command: Command, last_lines: str) -> str:
    """A sentence on the variables that a failed command names but was not given."""
    return withheld_hint(attempt.as_command, os.environ, f"{command_text(command)}\n{last_lines}")


def _execute(attempt: Attempt, argv: Sequence[str]) -> tuple[int, str]:
    """Run the work and note its output. Returns its exit code and its last lines."""
    out, errors = attempt.files / "stdout", attempt.files / "stderr"
    order = attempt.order
    try:
        code = process.run(attempt, argv, out, errors)
        attempt.stop.check()
        attempt.update_result(exit_code=code if code >= 0 else 128 - code)
        last_lines = tail(out, errors)
        try:
            output, ref = command_output(attempt.folder, order.launch, attempt.secrets, stdout=out)
            attempt.update_result(output=output, ref=ref)
        except BadOutput as error:
            if code == 0 and order.purpose == "work":
                raise Failed("output", str(error), last_lines) from None
        if code == 0 and attempt.node.routes and order.purpose == "work":
            attempt.update_result(verdict=_route(attempt, tail(out)))
        return code, last_lines
    finally:
        # The launch's logs hold the same bytes. Checks add to its errors, so that copy stays.
        if not attempt.node.check:
            errors.unlink(missing_ok=True)
        ref = attempt.result.ref
        if ref is None or attempt.folder.path / ref.path != out:
            out.unlink(missing_ok=True)


def _route(attempt: Attempt, printed: str) -> str:
    ref = attempt.result.ref
    output = _whole_output(attempt) if ref is None or ref.json else printed
    if isinstance(output, dict) and "route" not in output:
        output = printed
    try:
        return answers.route_in(attempt.node, output)
    except answers.BadAnswer as problem:
        raise Failed(problem.kind, f"the output {problem}.", printed) from None


def _apply_schema(attempt: Attempt, last_lines: str) -> None:
    try:
        if (schema := attempt.node.schema) is not None:
            attempt.set_output(answers.parse_with_schema(schema, _whole_output(attempt)))
        if attempt.order.planning:
            attempt.update_result(plan=plan_in(attempt, _whole_output(attempt)))
    except answers.BadAnswer as problem:
        raise Failed("output", f"the output {problem}", last_lines) from None


def plan_in(attempt: Attempt, output: Any) -> Graph | None:
    """The output as a graph, if the node is a planner. Raises BadAnswer."""
    if attempt.order.planning is None:
        return None
    # Only a planner pays for importing the graph reader.
    from piton.execution.attempt.plans import read_plan

    return read_plan(attempt.order.planning, output)


def _whole_output(attempt: Attempt) -> Any:
    result = attempt.result
    try:
        return attempt.folder.load(result.ref) if result.ref else result.output
    except ValueError as error:
        raise Failed("output", str(error)) from None
