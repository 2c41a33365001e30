"""`pick: {run: COMMAND}`: score a candidate whose checks have passed."""

import math

from piton.execution.attempt import process
from piton.execution.attempt.context import Attempt, Failed
from piton.execution.commands import arguments, command_text, exit_message
from piton.execution.outputs import tail


def record_score(attempt: Attempt) -> None:
    """The score is the last line of standard output. A candidate that gets none is out."""
    node = attempt.node
    name = command_text(node.pick.body).strip()
    out, errors = attempt.files / "score.out", attempt.files / "score.err"
    process.MaskedStream(process.STDERR, attempt.secrets).print(f"[score] {name}")
    argv = arguments(node.pick.body, node.shell)
    code = process.run(attempt, argv, out, errors, echo=process.STDERR)
    attempt.stop.check()
    subject = f"the command of `pick`, `{name}`,"
    if code:
        raise Failed("check", f"{subject} failed: {exit_message(code)}.", tail(out, errors))
    try:
        score = float(tail(out).strip().rpartition("\n")[2])
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        message = f"{subject} must print a number as its last line, such as 0.93."
        raise Failed("check", message, tail(out, errors))
    attempt.update_result(score=score)
