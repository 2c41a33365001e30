"""Turns: work that is handed out to the caller, and taken back."""

from pathlib import Path

from piton.execution.attempt import evidence, prompts
from piton.execution.attempt.agent_session import hear, take_answer
from piton.execution.attempt.context import Attempt, Failed


def hand_out(attempt: Attempt) -> None:
    file = _file(attempt)
    file.parent.mkdir(parents=True, exist_ok=True)
    hear(attempt)
    prompts.save_prompt(attempt, file)
    # A file written ahead of time is noted, so that it is not taken for the answer unchanged.
    if file.is_file():
        attempt.observe(evidence.file_evidence(attempt, file))
    attempt.note(outcome="blocked")


def take_back(attempt: Attempt) -> None:
    file, submitted = _file(attempt), attempt.order.submitted
    assert submitted is not None
    try:
        text = attempt.folder.load(submitted)
    except ValueError as error:
        raise Failed("evidence", f"{error}. Submit the work again.") from None
    take_answer(attempt, text)
    if file.is_file():
        attempt.observe(evidence.file_evidence(attempt, file, submitted))


def _file(attempt: Attempt) -> Path:
    assert attempt.order.file is not None
    return Path(attempt.order.workspace, attempt.order.file)
