"""A node that is only a command and its checks. The keeper runs those: see `keeper/checks.py`."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from piton.execution import environment, outputs
from piton.execution.commands import arguments, check_message, command_text, exit_message
from piton.execution.exit_status import ended_early, start_failure
from piton.execution.masking import Masker
from piton.execution.order import Order, is_plain_command
from piton.folder import RunFolder, size_of
from piton.graph.results import Evidence, Failure, Ref, Result, ref_to


def keeper_checks(order: Order) -> list[tuple[bytes, list[bytes]]]:
    """The order's checks as the keeper takes them. Empty if the order needs an attempt child."""
    node = order.node
    # On macOS a launch has a session of its own, which a check could not join.
    if sys.platform != "linux" or order.purpose != "work":
        return []
    if not is_plain_command(replace(order, node=replace(node, check=()))):
        return []
    argvs = [arguments(check, node.shell) for check in node.check]
    # The child has the messages for what cannot be started.
    if any(not argv or not argv[0] or "\0" in "".join(argv) for argv in argvs):
        return []
    if node.cwd and not os.path.isdir(os.path.join(order.workspace, node.cwd)):
        return []
    return [
        (os.fsencode(command_text(check)), [os.fsencode(word) for word in argv])
        for check, argv in zip(node.check, argvs, strict=True)
    ]


def checked_result(
    folder: RunFolder,
    order: Order,
    receipt: dict[str, Any],
    environ: Mapping[str, str],
    secrets: list[str],
) -> Result:
    """`secrets` are masked in the checks' text. The keeper has masked all that they printed."""
    files, started = folder.attempt(order.launch), receipt["checks"]
    logs = [files / f"check-{number}.log" for number in range(1, started + 1)]
    copies = [files / "stdout", files / "stderr", *logs]
    json = files / "output.json" if started else outputs.output_file(folder, order.launch)
    sizes = [(json, receipt.get("kept", 0))]
    sizes += zip(copies, map(int, receipt["sizes"].split()), strict=False)
    # Neither logs nor receipts are synced, so a power cut can keep one without the other.
    if "unwritten" not in receipt and any(n and size_of(at) < n for at, n in sizes):
        message = "the command ended, but its output did not survive on the disk"
        return Result("lost", Failure("lost", message))

    # A check starts only once everything before it has passed, so the last alone can have failed.
    ended = receipt["end"] == "exit"
    codes = [0] * (started - 1) + ([receipt["code"]] if ended and started else [])
    mask = Masker(secrets).text
    evidence = tuple(
        Evidence("check", mask(command_text(check)), code, ref=_log_ref(folder, log))
        for check, code, log in zip(order.node.check, codes, logs, strict=False)
    )
    if receipt["end"] in ("stop", "timeout"):
        return ended_early(folder, order.launch, receipt, Result("lost", evidence=evidence))

    code = 0 if started else receipt.get("code")
    result = Result(
        "passed",
        exit_code=code if code is None or code >= 0 else 128 - code,
        evidence=evidence,
        duration=receipt.get("seconds", 0.0),
    )
    failure = _failure(order, receipt, copies[-1:] if started else copies, environ)
    try:
        output, ref = outputs.json_or_text(folder, json, copies[0])
        result = replace(result, output=output, ref=ref)
    except outputs.BadOutput as error:
        if started:
            failure = Failure("output", str(error), outputs.tail(*copies[:2]))
    if failure is None:
        return result
    failure = replace(failure, message=mask(failure.message)[: outputs.MESSAGE_CHARS])
    return replace(result, outcome="failed", failure=failure)


def _failure(
    order: Order, receipt: dict[str, Any], logs: list[Path], environ: Mapping[str, str]
) -> Failure | None:
    """`logs` are those of the last command or check that was started."""
    if receipt["end"] == "start":
        return Failure("start", start_failure(receipt))
    code, started = receipt["code"], receipt["checks"]
    if code:
        command = command_text(order.node.check[started - 1] if started else order.node.body)
        tail = outputs.tail(*logs)
        hint = environment.withheld_hint(order, environ, f"{command}\n{tail}")
        if started:
            return Failure("check", check_message(command, code) + hint, tail)
        return Failure("exit", exit_message(code) + (hint and f".{hint}"), tail)
    if "unwritten" in receipt:
        return Failure("output", f"its output could not be written: {receipt['unwritten']}")
    assert started == len(order.node.check)
    return None


def _log_ref(folder: RunFolder, log: Path) -> Ref:
    if log.exists():
        return outputs.ref_to_file(folder, log)
    # All the checks that print nothing share one empty file, which is synced only once.
    empty = ref_to(b"")
    return empty if (folder.path / empty.path).exists() else folder.store(b"")
