"""Asking for approvals and answers in place, one at a time, while the rest of the run goes on."""

import threading
from collections.abc import Callable

from piton.control.store.handles import RunHandle
from piton.control.views.pending import Pending, describe, diff_so_far
from piton.errors import Refused
from piton.journal.store import Journal
from piton.kernel.commands import Answer
from piton.runner.loop import Runner

# Gives True or False, or None to leave the request open. The event is set if the question no
# longer needs an answer, because it was answered elsewhere or the runner is leaving.
Ask = Callable[[Pending, threading.Event], bool | None]
LEAVING_SECONDS = 1.0
# An answer that is at hand, such as a piped one, is decided before more results come in.
AT_HAND_SECONDS = 0.25


class Asker:
    """Used from the runner's thread. Only the question itself is on another."""

    def __init__(
        self, run: RunHandle, journal: Journal, runner: Runner, ask: Ask, questions: bool = False
    ) -> None:
        """With `questions`, `ask` also gets each `ask` node, whose answer it has to send itself."""
        self._questions = questions
        self._run, self._journal, self._runner, self._ask = run, journal, runner, ask
        self._asked: set[str] = set()
        self._open: Pending | None = None
        self._withdrawn = threading.Event()
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None

    def review(self) -> bool:
        """Put the next question if none is open. True while an answer may still come."""
        state = self._journal.state
        if current := self._open:
            instance = state.waiting.get(current.node)
            if not (instance and instance.request and instance.request.digest == current.digest):
                self._withdrawn.set()
            return True
        if self._error:
            raise self._error
        if self._runner.interrupts:
            return False
        for instance in state.waiting.values():
            request = instance.request
            asks = self._questions and instance.node.kind == "ask"
            wanted = asks or instance.waits_for("approval")
            if request and wanted and request.digest not in self._asked:
                self._asked.add(request.digest)
                folder = self._journal.folder
                diff = "" if asks else diff_so_far(folder, state)
                question = self._open = describe(folder, state, instance, diff)
                self._withdrawn = threading.Event()
                self._thread = threading.Thread(
                    target=self._ask_and_post, args=(question,), daemon=True
                )
                self._thread.start()
                self._thread.join(AT_HAND_SECONDS)
                return True
        return False

    def withdraw(self) -> None:
        self._withdrawn.set()
        if self._thread:
            self._thread.join(LEAVING_SECONDS)

    def _ask_and_post(self, question: Pending) -> None:
        try:
            approved = self._ask(question, self._withdrawn)
            # "no" is as true as "yes", so nothing but a boolean is taken for an answer.
            if not isinstance(approved, bool | None):
                raise Refused(f"`ask` must return True, False or None, not {approved!r}.")
            if approved is not None:
                by = self._run.identity.author()
                self._runner.post(Answer(question.node, approved, question.digest, by=by))
        except Exception as error:
            self._error = error
        finally:
            self._open = None
            self._runner.post()
