"""Turns: write the work order for the caller (`open`), and read its answer (`accept`)."""

from pathlib import Path

from piton.execution.attempt import evidence, prompts
from piton.execution.attempt.agent_session import record_answer, record_messages
from piton.execution.attempt.context import Attempt, Failed


def open_turn(attempt: Attempt) -> None:
    file = _file(attempt)
    file.parent.mkdir(parents=True, exist_ok=True)
    record_messages(attempt)
    prompts.save_prompt(attempt, file)
    # A file written ahead of time is noted, so that it is not taken for the answer unchanged.
    if file.is_file():
        attempt.add_evidence(evidence.file_evidence(attempt, file))
    attempt.update_result(outcome="blocked")


def accept_turn(attempt: Attempt) -> None:
    file, submitted = _file(attempt), attempt.order.submitted
    assert submitted is not None
    try:
        text = attempt.folder.load(submitted)
    except ValueError as error:
        raise Failed("evidence", f"{error}. Submit the work again.") from None
    record_answer(attempt, text)
    if file.is_file():
        attempt.add_evidence(evidence.file_evidence(attempt, file, submitted))


def _file(attempt: Attempt) -> Path:
    assert attempt.order.file is not None
    return Path(attempt.order.workspace, attempt.order.file)
