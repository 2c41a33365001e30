"""Reads what omc recorded of a run, so that Piton can continue it. Nothing here writes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from piton.compat.omc.descriptor import HASH_KEY, Descriptor, Step, digest, hash_of, whole_numbers
from piton.errors import GraphChanged, JournalDamaged, RunBusy, Unavailable
from piton.formats import History
from piton.graph.results import Failure, Past, Result, failed

RUNS_ROOT = Path(".omc/graph-runs")
STORED = "descriptor.json"
OR_NEW_RUN = "or give the descriptor a new run_id."
# How far a process's start time, which is derived from the boot time, may be off.
CLOCK_SLACK = 2.0


class Decision(NamedTuple):
    approved: bool
    by: str = ""


class _Transition(msgspec.Struct):
    activation_id: str
    node_id: str
    outcome: Literal["succeeded", "failed", "approved", "denied", "join_resolved"]
    selected_edge_ids: list[str]
    created_activation_ids: list[str]
    descriptor_hash: str
    output_summary: str = ""
    route: str | None = None


class _Record(msgspec.Struct):
    seq: int
    epoch: int
    descriptor_hash: str
    transition: _Transition


def read_history(descriptor: Descriptor, folder: Path) -> History | None:
    """The finished attempts of omc's run in `folder`; None if omc left no run there."""
    stored, journal = _read(folder / STORED), _read(folder / "journal.jsonl")
    if stored is None and journal is None:
        return None
    _check_owner(folder / "owner.lock")
    _check_stored(descriptor, stored, folder / STORED)
    # Only "\n" ends a record: U+2028 appears raw inside them.
    *lines, torn = (journal or b"").split(b"\n")
    replay = _Replay(descriptor, folder)
    past = [entry for seq, line in enumerate(lines) for entry in replay.record(seq, line)]
    past += replay.decided()
    notes = ("omc's journal ends in half a record, which was left out.",) if torn else ()
    return History(tuple(past), str(folder), notes)


def read_decision(folder: Path, activation: str) -> Decision | None:
    """The decision file for an approval. A malformed one is no decision, as in omc."""
    found = _object(_read(decision_file(folder, activation)))
    if found.get("decision") not in ("approved", "denied"):
        return None
    return Decision(
        found["decision"] == "approved", _valid_utf8(str(found.get("decided_by") or ""))
    )


def decision_file(folder: Path, activation: str) -> Path:
    return folder / "approvals" / "decisions" / f"{activation}.json"


def read_pending(folder: Path) -> Iterator[dict[str, str]]:
    """The requests that omc left open in a run's folder."""
    keys = ("run_id", "node_id", "activation_id", "prompt_text", "created_at")
    for path in (folder / "approvals" / "pending").glob("*.json"):
        found = _object(_read(path))
        if all(isinstance(found.get(key), str) for key in keys):
            yield {key: _valid_utf8(found[key]) for key in keys}


class _Replay:
    """Follows the activations that are ready, which checks that each record fits the run."""

    def __init__(self, descriptor: Descriptor, folder: Path) -> None:
        self.descriptor = descriptor
        self.folder = folder
        self.steps = {step.id: step for step in descriptor.nodes}
        self.targets = {edge.id: self.steps[edge.to] for edge in descriptor.edges}
        self.ready = {f"{name}-act0": self.steps[name] for name in descriptor.entry_node_ids}
        self.failures: dict[str, int] = {}
        self.epoch = 1

    def record(self, seq: int, line: bytes) -> Iterator[Past]:
        transition = self._checked(seq, line)
        activation = transition.activation_id
        step = self.ready.pop(activation, None)
        if step is None or step.id != transition.node_id:
            raise self._damaged(seq, f'is about "{activation}", which was not ready')
        if not self.targets.keys() >= set(transition.selected_edge_ids):
            raise self._damaged(seq, "takes an edge that the descriptor lacks")
        # An edge into a join creates nothing unless it is the last to arrive.
        created = zip(transition.created_activation_ids, transition.selected_edge_ids, strict=False)
        self.ready.update((name, self.targets[edge]) for name, edge in created)
        if transition.outcome == "failed":
            self.failures[activation] = self.failures.get(activation, 0) + 1
            if self.failures[activation] < step.max_attempts:
                self.ready[activation] = step
        if step.kind == "human-approval":
            decision = read_decision(self.folder, activation) or Decision(False)
            yield _answer(step, Decision(transition.outcome == "approved", decision.by))
        # omc fails a `reconcile` node without starting it, so only its last word on one counts.
        elif step.kind != "join" and not (step.once and activation in self.ready):
            yield Past(step.id, _result(step, transition, self.failures.get(activation, 0)))

    def decided(self) -> Iterator[Past]:
        """The answers that omc had been given and had not yet recorded."""
        for activation, step in self.ready.items():
            if step.prompt and (decision := read_decision(self.folder, activation)):
                yield _answer(step, decision)

    def _checked(self, seq: int, line: bytes) -> _Transition:
        found = _object(line)
        if found.pop("journal_fingerprint", None) != digest(found):
            raise self._damaged(seq, "is not a record that matches its fingerprint")
        try:
            record = msgspec.convert(found, _Record)
        except msgspec.ValidationError as error:
            raise self._damaged(seq, f"is not a record ({error})") from None
        if {record.descriptor_hash, record.transition.descriptor_hash} != {
            self.descriptor.content_hash
        }:
            raise GraphChanged(
                f"line {seq + 1} of {self.folder / 'journal.jsonl'} belongs to another "
                f"descriptor. Restore the journal, {OR_NEW_RUN}"
            )
        if record.seq != seq:
            raise self._damaged(seq, f"holds record {record.seq} where {seq} belongs")
        if record.epoch < self.epoch:
            raise self._damaged(seq, f"falls back to epoch {record.epoch}")
        self.epoch = record.epoch
        return record.transition

    def _damaged(self, seq: int, fault: str) -> JournalDamaged:
        return JournalDamaged(
            f"omc's journal is damaged: line {seq + 1} of {self.folder / 'journal.jsonl'} "
            f"{fault}. Nothing was run. Restore the file, {OR_NEW_RUN}"
        )


def _answer(step: Step, decision: Decision) -> Past:
    result = Result("passed") if decision.approved else failed("denied", "denied under omc")
    return Past(step.id, result, decision.by)


def _result(step: Step, transition: _Transition, attempt: int) -> Result:
    summary = _valid_utf8(transition.output_summary)
    # omc keeps a command's exit code and the tails of its output in this one line of prose.
    ran = step.kind == "command" and re.match(
        r"(timeout after \d+ms; )?exit=(?:(\d+)|\S+) duration_ms=(\d+)"
        r"(?:; stdout tail: (.*?))?(?:; stderr tail: (.*))?\Z",
        summary,
        re.DOTALL,
    )
    late, code, duration, stdout, stderr = ran.groups("") if ran else ("", "", "", summary, "")
    exit_code, seconds = int(code) if code else None, int(duration or 0) / 1000
    if transition.outcome == "succeeded":
        output = {"route": transition.route} if transition.route else stdout
        return Result("passed", None, exit_code, output, verdict=transition.route, duration=seconds)
    cause = "timed out" if late else f"exited {code}" if code else "failed"
    # Numbered, since an agent that fails twice alike would stop where omc went on.
    message = f"attempt {attempt} {cause} under omc"
    failure = Failure("timeout" if late else "exit", message, stderr or stdout)
    return Result("failed", failure, exit_code, duration=seconds)


def _check_owner(lock: Path) -> None:
    pid = _object(_read(lock)).get("pid")
    if type(pid) is not int or pid <= 0:
        return
    import psutil

    try:
        process = psutil.Process(pid)
        # A process that began after the lock was written has only inherited the number.
        older = process.create_time() <= lock.stat().st_mtime + CLOCK_SLACK
        alive = older and process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, OSError, OverflowError):
        return
    if alive:
        raise RunBusy(
            f"omc may still be running this run: {lock} names process {pid}, which is alive. "
            "Wait for it or end it. If it is not omc, remove that file."
        )


def _check_stored(descriptor: Descriptor, content: bytes | None, path: Path) -> None:
    stored = whole_numbers(_object(content))
    if stored.get(HASH_KEY) != hash_of(stored):
        fault = "is missing" if content is None else "does not match its own hash"
        raise Unavailable(f"omc's stored descriptor {path} {fault}. Restore it, {OR_NEW_RUN}")
    if stored[HASH_KEY] != descriptor.content_hash:
        raise GraphChanged(
            f'the descriptor differs from the one with which omc began run "{descriptor.run_id}". '
            f"Run {path} to continue that run, {OR_NEW_RUN}"
        )


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unavailable(f"cannot read {path}: {error.strerror}.") from None


def _object(content: bytes | None) -> dict[str, Any]:
    """A JSON object; an empty one for anything else."""
    try:
        found = json.loads(content or b"")
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _valid_utf8(text: str) -> str:
    """Text without the half of an emoji that omc leaves where it cuts an output."""
    return text.encode(errors="replace").decode()
