"""The steps of an attempt, in order: prepare, work, check, collect."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from piton.errors import PitonError
from piton.execution.attempt import answers, evidence, run_and_call
from piton.execution.attempt.context import Attempt, Failed, Stopped, StopSignal, must_write_handoff
from piton.execution.attempt.launch_files import start_heartbeat
from piton.execution.attempt.score import record_score
from piton.execution.masking import Masker
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.results import Failure, FailureClass, Result
from piton.workspace.errors import WorkspaceError

# Each attempt is a new process and pays for its imports. So the steps that need git, prompts or a
# backend are imported where they are used: most attempts only run a command.
if TYPE_CHECKING:
    from piton.execution.attempt.check_files import CheckFiles

MESSAGE_CHARS = 2000


def perform(order: Order, folder: RunFolder, stop: StopSignal) -> Result:
    began = time.monotonic()
    attempt = Attempt(order, folder, stop)
    if order.purpose == "merge":
        from piton.execution.attempt.merge import merge

        attempt.result = merge(order, attempt.folder)
    else:
        with _catching_failure(attempt), attempt.workdir as workdir:
            check_files = _track_check_files(attempt)
            with _catching_failure(attempt):
                _prepare(attempt)
                _work_and_check(attempt, check_files)
            if check_files:
                check_files.exclude_from_changes()
            result = workdir.finish(attempt.result)
            attempt.result = check_files.add_to_result(result) if check_files else result
            if answers.must_change_files(order.node) and order.purpose in ("work", "accept"):
                from piton.execution.attempt.no_change import require_change

                require_change(attempt)
            if _has_tests_to_guard(attempt):
                from piton.execution.attempt.guard_tests import guard_tests

                with _catching_failure(attempt):
                    guard_tests(attempt)
                _cancel_merge_if_failed(attempt)
        _add_progress_digest(attempt)
        # The node wrote these two paths itself, so they may hold unmasked secrets.
        shutil.rmtree(attempt.workdir.scratch, ignore_errors=True)
        Masker(attempt.secrets).file(attempt.output_file)

    result, progress, tests = attempt.result, attempt.progress, attempt.result.tests
    return replace(
        result,
        failure=_masked(attempt, result.failure),
        tests=tests and replace(tests, failure=_masked(attempt, tests.failure)),
        # An attempt that failed has decided nothing.
        verdict=result.verdict if result.outcome == "passed" else None,
        usage=progress.usage,
        model=progress.model,
        duration=time.monotonic() - began,
    )


def _add_progress_digest(attempt: Attempt) -> None:
    failure = attempt.result.failure
    # Skip `start` failures: a different patch would not bring the agent closer to fixing one.
    if attempt.node.kind == "agent" and failure and failure.kind != "start":
        with suppress(OSError):
            failure = replace(failure, progress=evidence.progress_digest(attempt))
            attempt.update_result(failure=failure)


def _masked(attempt: Attempt, failure: Failure | None) -> Failure | None:
    if failure is None:
        return None
    message = attempt.mask(failure.message)[:MESSAGE_CHARS]
    return replace(failure, message=message, tail=attempt.mask(failure.tail))


def _track_check_files(attempt: Attempt) -> CheckFiles | None:
    order, watched = attempt.order, attempt.workdir.watched
    if not (watched and watched.watch) or order.node.scope is None or order.purpose == "open":
        return None
    from piton.execution.attempt.check_files import CheckFiles

    return CheckFiles(attempt, watched, watched.watch)


def _has_tests_to_guard(attempt: Attempt) -> bool:
    """Without `tests` or `fails_before`, only an agent's edits to tests are reported."""
    order, node = attempt.order, attempt.node
    wanted = order.tests or node.fails_before or node.traits.is_agent_work
    ended = attempt.result.outcome in ("passed", "failed")
    if attempt.result.cached and not (attempt.result.changes and attempt.result.changes.files):
        return False  # The work was already in place, so there is no old code to compare with.
    return bool(wanted and node.scope and ended and order.purpose in ("work", "accept"))


def _cancel_merge_if_failed(attempt: Attempt) -> None:
    """In the run's worktree, only work that has passed is offered to the branch."""
    result = attempt.result
    if result.outcome != "passed" and result.changes and not attempt.workdir.is_private:
        attempt.update_result(changes=replace(result.changes, unmerged=None))


def _prepare(attempt: Attempt) -> None:
    order, node = attempt.order, attempt.node
    if attempt.workdir.opened:
        attempt.save_progress(changes=attempt.workdir.opened)
        start_heartbeat(attempt.folder, order.launch)
    if not attempt.workdir.cwd.is_dir():
        raise Failed("start", f'the folder "{node.cwd}" does not exist. Correct `cwd`.')
    attempt.output_file.parent.mkdir(exist_ok=True)
    # Not on `accept`: whoever took the turn was free to edit those files.
    if order.purpose != "accept":
        evidence.verify_expected(attempt)
        if must_write_handoff(order) and attempt.earlier is None:
            attempt.save_progress(stale_handoff=evidence.handoff_stamp(attempt))


def _work_and_check(attempt: Attempt, check_files: CheckFiles | None) -> None:
    order, node = attempt.order, attempt.node

    def check() -> None:
        scored = node.pick.how == "run" and order.purpose == "work"
        watched = check_files if node.check or scored else None
        with watched.during_checks() if watched else nullcontext():
            evidence.run_checks(attempt)
            if scored:
                record_score(attempt)

    # A gate's checks run first, so that no model is paid to review work that fails them.
    check_first = node.kind == "gate" and order.purpose != "accept"
    if check_first:
        check()
    attempt.work_began = True
    if order.cache:
        from piton.execution.attempt.cached_work import reuse_or_work

        reuse_or_work(attempt, _work)
    else:
        _work(attempt)
    if attempt.result.outcome == "blocked" or order.purpose == "reconcile":
        return
    if not check_first:
        check()
    evidence.record_produced(attempt)
    if must_write_handoff(order):
        evidence.record_handoff(attempt)


def _work(attempt: Attempt) -> None:
    order = attempt.order
    if order.purpose in ("open", "accept"):
        from piton.execution.attempt.turns import accept_turn, open_turn

        (open_turn if order.purpose == "open" else accept_turn)(attempt)
    elif order.node.kind == "run":
        run_and_call.run_command(attempt)
    elif order.node.kind == "call":
        run_and_call.call_function(attempt)
    elif order.by_hand:
        from piton.execution.attempt.by_hand import wait_for_person

        wait_for_person(attempt)
    elif order.node.uses_model:
        from piton.execution.attempt.agent_session import run_agent

        assert order.agent is not None
        run_agent(attempt, order.agent)


@contextmanager
def _catching_failure(attempt: Attempt) -> Iterator[None]:
    """Turn whatever ends the steps early into the attempt's outcome."""
    try:
        yield
    except Stopped:
        attempt.update_result(outcome="interrupted")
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
    # A stop signal also kills the attempt's programs. Report that as interrupted, not as failed.
    if attempt.stop.since is None:
        failure = replace(failure, before_work=not attempt.work_began)
        attempt.update_result(outcome="failed", failure=failure)
    else:
        attempt.update_result(outcome="interrupted")
