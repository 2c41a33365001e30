"""The steps of an attempt, in order: prepare, work, check, collect."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from piton.errors import PitonError
from piton.execution.attempt import answers, evidence, work
from piton.execution.attempt.context import Attempt, Failed, Stop, Stopped, owes_handoff
from piton.execution.attempt.place import WorkspaceError
from piton.execution.attempt.records import keep_pulse
from piton.execution.masking import Masker
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.results import Failure, FailureClass, Result

MESSAGE_CHARS = 2000


def perform(order: Order, folder: RunFolder, stop: Stop) -> Result:
    began = time.monotonic()
    attempt = Attempt(order, folder, stop)
    if order.purpose == "merge":
        from piton.execution.attempt.merge import merge

        attempt.result = merge(order, attempt.folder)
    else:
        with _recorded(attempt), attempt.place as place:
            with _recorded(attempt):
                _prepare(attempt)
                _work_and_check(attempt)
            attempt.result = place.finish(attempt.result)
            if answers.owes_change(order.node) and order.purpose in ("work", "accept"):
                from piton.execution.attempt.idleness import require_change

                require_change(attempt)
        # The work had a free hand in these two, so they may hold secrets.
        shutil.rmtree(attempt.place.scratch, ignore_errors=True)
        Masker(attempt.secrets).file(attempt.output_file)

    result, progress = attempt.result, attempt.progress
    if failure := result.failure:
        message = attempt.mask(failure.message)[:MESSAGE_CHARS]
        failure = replace(failure, message=message, tail=attempt.mask(failure.tail))
    return replace(
        result,
        failure=failure,
        # An attempt that failed has decided nothing.
        verdict=result.verdict if result.outcome == "passed" else None,
        usage=progress.usage,
        model=progress.model,
        duration=time.monotonic() - began,
    )


def _prepare(attempt: Attempt) -> None:
    order, node = attempt.order, attempt.node
    if attempt.place.opened:
        attempt.save(changes=attempt.place.opened)
        keep_pulse(attempt.folder, order.launch)
    if not attempt.place.cwd.is_dir():
        raise Failed("start", f'the folder "{node.cwd}" does not exist. Correct `cwd`.')
    attempt.output_file.parent.mkdir(exist_ok=True)
    # By `accept`, the caller has had every right to edit those files.
    if order.purpose != "accept":
        evidence.recheck(attempt)
        if owes_handoff(order) and attempt.earlier is None:
            attempt.save(stale_handoff=evidence.handoff_stamp(attempt))


def _work_and_check(attempt: Attempt) -> None:
    order, node = attempt.order, attempt.node
    # No model is paid to review work that a command can show to be broken.
    if node.kind == "gate" and order.purpose != "accept":
        evidence.run_checks(attempt)
    _work(attempt)
    if attempt.result.outcome == "blocked" or order.purpose == "reconcile":
        return
    if node.kind != "gate" or order.purpose == "accept":
        evidence.run_checks(attempt)
    evidence.record_products(attempt)
    if owes_handoff(order):
        evidence.record_handoff(attempt)


def _work(attempt: Attempt) -> None:
    # Prompts and backends are imported only where needed: most children run a command.
    order = attempt.order
    if order.purpose in ("open", "accept"):
        from piton.execution.attempt.turns import hand_out, take_back

        (hand_out if order.purpose == "open" else take_back)(attempt)
    elif order.node.kind == "run":
        work.run_command(attempt)
    elif order.node.kind == "call":
        work.call_function(attempt)
    elif order.node.uses_model:
        from piton.execution.attempt.conversation import converse

        assert order.agent is not None
        converse(attempt, order.agent)


@contextmanager
def _recorded(attempt: Attempt) -> Iterator[None]:
    """Turn whatever ends the steps early into the attempt's outcome."""
    try:
        yield
    except Stopped:
        attempt.note(outcome="interrupted")
    except (Failed, WorkspaceError) as error:
        _fail(attempt, error.failure)
    except PitonError as error:
        _fail(attempt, Failure("start", str(error)))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _fail(attempt, Failure("evidence", f"{where}{error.strerror or error}."))
    except Exception as error:
        # Most likely another package's backend. The changes and the spend still count.
        import traceback

        message = f"a fault in Piton or in a backend: {type(error).__name__}: {error}"
        kind: FailureClass = "agent" if attempt.node.uses_model else "exit"
        _fail(attempt, Failure(kind, message, attempt.mask(traceback.format_exc())[-1000:]))


def _fail(attempt: Attempt, failure: Failure) -> None:
    # The signal that stops an attempt reaches its programs too, and their death is no failure.
    if attempt.stop.since is None:
        attempt.note(outcome="failed", failure=failure)
    else:
        attempt.note(outcome="interrupted")
