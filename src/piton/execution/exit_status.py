"""Turn the keeper's last receipt for a launch into its `Result`.

This needs only what is on disk, so a runner that adopted the launch gets the same answer.
"""

import os
from typing import Any

from msgspec.structs import replace

from piton.execution import outputs
from piton.execution.attempt.launch_files import read_result
from piton.execution.commands import exit_message, start_message
from piton.folder import RunFolder, size_of
from piton.graph.results import Failure, Result, failed


def result_of(folder: RunFolder, launch: int, receipt: dict[str, Any], *, plain: bool) -> Result:
    if receipt["end"] == "unstarted":
        return Result("unstarted")
    if receipt["end"] == "start":
        return failed("start", start_failure(receipt))
    if plain:
        return _command_result(folder, launch, receipt)
    return _attempt_result(folder, launch, receipt)


def _command_result(folder: RunFolder, launch: int, receipt: dict[str, Any]) -> Result:
    if receipt["end"] == "lost":
        # The keeper died before it could mask the secrets in this file.
        outputs.output_file(folder, launch).unlink(missing_ok=True)
    if receipt["end"] in ("lost", "stop"):
        return ended_early(folder, launch, receipt, Result("lost"))
    if "unwritten" not in receipt and not _outputs_survive(folder, launch, receipt):
        message = "the command ended, but its output did not survive on the disk"
        return Result("lost", Failure("lost", message))

    code = receipt["code"]
    failure, ref = None, None
    output: Any = ""
    try:
        if "json" in receipt and "unwritten" not in receipt:
            output, ref = outputs.command_output(folder, launch)
        elif "stdout" in receipt:
            output, ref = outputs.text_output(folder, folder.stdout(launch))
    except outputs.BadOutput as error:
        failure = Failure("output", str(error), _tail(folder, launch))
    if "unwritten" in receipt:
        message = f"its output could not be written to {folder.logs}: {receipt['unwritten']}"
        failure = Failure("output", message, _tail(folder, launch))
    if receipt["end"] == "timeout":
        return ended_early(folder, launch, receipt, Result("lost", output=output, ref=ref))
    if code:
        failure = Failure("exit", exit_message(code), _tail(folder, launch))
    return Result(
        "failed" if failure else "passed",
        failure,
        # As a shell reports a signal, so that the code does not depend on whether one was used.
        exit_code=code if code >= 0 else 128 - code,
        output=output,
        ref=ref,
        duration=receipt["seconds"],
    )


def _attempt_result(folder: RunFolder, launch: int, receipt: dict[str, Any]) -> Result:
    result = read_result(folder, launch) or Result("lost")
    finished = receipt["end"] == "exit" or "finished" in receipt
    # With its keeper dead, the child may have failed only because nobody read its output.
    trusted = receipt["end"] != "lost" or result.outcome in ("passed", "blocked")
    if finished and trusted and result.outcome != "lost":
        return replace(result, duration=receipt.get("seconds", result.duration))
    if result.changes and result.changes.before and not result.changes.after:
        # Imported late, since it loads git support, which most runs never need.
        from piton.execution.attempt.killed_attempt import with_killed_changes

        result = with_killed_changes(folder, launch, result)
    known = {name: getattr(result, name) for name in ("evidence", "changes", "usage", "model")}
    return ended_early(folder, launch, receipt, Result("lost", **known))


def ended_early(folder: RunFolder, launch: int, receipt: dict[str, Any], kept: Result) -> Result:
    """The result of a launch that did not end by itself, whatever its exit code."""
    kept = replace(kept, duration=receipt.get("seconds", 0.0))
    if receipt["end"] == "stop":
        return replace(kept, outcome="interrupted")
    tail = _tail(folder, launch)
    if receipt["end"] == "timeout":
        message = f"timed out after {receipt['limit']:g}s"
        if "idle" in receipt:
            message = f"showed no activity for {receipt['limit']:g}s, which is its `idle` limit"
        return replace(kept, outcome="failed", failure=Failure("timeout", message, tail))
    if "code" in receipt:
        message = f"the attempt's process ended with no result ({exit_message(receipt['code'])})"
    elif "seconds" in receipt:
        message = "the attempt's process ended with no result"
    else:
        message = "its keeper died, so nobody saw how it ended"
    return replace(kept, failure=Failure("lost", message, tail))


def _outputs_survive(folder: RunFolder, launch: int, receipt: dict[str, Any]) -> bool:
    """Neither logs nor receipts are synced, so a power cut can keep one without the other."""
    if "json" in receipt and not size_of(outputs.output_file(folder, launch)):
        return False
    return "stdout" not in receipt or size_of(folder.stdout(launch)) >= receipt["stdout"]


def start_failure(receipt: dict[str, Any]) -> str:
    if "cwd" in receipt:
        reason = os.strerror(receipt["errno"])
        return f'cannot run in the folder "{receipt["cwd"]}": {reason}. Create it or correct `cwd`.'
    return start_message(receipt["errno"], receipt["program"])


def _tail(folder: RunFolder, launch: int) -> str:
    return outputs.tail(folder.stdout(launch), folder.stderr(launch))
