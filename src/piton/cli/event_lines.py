"""A run's events as progress lines, such as "[ok] build"."""

from piton.cli.text import counted, first_line, listed, moment, plain
from piton.control.running.drive import Progress
from piton.control.views.display import timer_text
from piton.kernel import events as ev

_TASKS = {
    "reconcile": "is checking whether its effect happened",
    "confirm": "is being confirmed",
    "merge": "is being merged",
    "open": "is preparing its work order",
    "poll": "runs its check",
    "accept": "is checking the submitted answer",
}
_WAITS = {
    "turn": "waits for `piton submit`",
    "question": "is blocked",
    "verdict": "needs more information to give a verdict",
    "reconcile": "is in doubt",
    "conflict": "cannot be merged",
    "repair": "is being repaired",
    "signal": "waits for a signal from `piton send`",
}


class EventLines:
    def __init__(self) -> None:
        # Each node that has started -> the failure last printed for it, so as not to repeat it.
        self._last_failure: dict[str, str] = {}
        self._unchecked: set[str] = set()
        self._cached: dict[str, str] = {}
        # Why the check of each `wait` last failed. A check may run for days, so print only changes.
        self._polled: dict[tuple[str, int], str] = {}

    def of(self, events: list[ev.Event], progress: Progress) -> list[str]:
        lines: list[str | None] = []
        for event in events:
            if isinstance(event, ev.Finished):
                lines.append(self._of_changes(event))
            lines.append(
                self._of_node(event, progress)
                if isinstance(event, ev.NodeEvent)
                else _of_run(event)
            )
        return [line for line in lines if line]

    def _of_changes(self, event: ev.Finished) -> str | None:
        """Changes that no node accounts for, or why changes could not be checked."""
        changes, node = event.result.changes, plain(event.node)
        if changes is None or event.task == "merge":
            return None
        if changes.unattributed:
            paths = listed(changes.unattributed)
            return f"[node] {node}: while it ran, something changed {paths} (unattributed)"
        if changes.unchecked and changes.unchecked not in self._unchecked:
            self._unchecked.add(changes.unchecked)
            return f"[node] {node}: {plain(changes.unchecked)}"
        return None

    def _of_node(self, event: ev.NodeEvent, progress: Progress) -> str | None:
        node = plain(event.node)
        match event:
            case ev.Started(task="poll") if (event.node, event.take) in self._polled:
                return None
            case ev.Started():
                self._last_failure[node] = ""
                where = f" on queue {plain(event.queue)}" if event.queue else ""
                if event.by_hand:
                    return f"[node] {node} waits for {plain(event.by_hand)} in `piton takeover`"
                if event.fallback:
                    where += f" with the fallback {plain(event.fallback)}"
                doing = _TASKS.get(event.task) or f"attempt #{event.attempt} started{where}"
                return f"[node] {node} {doing}"
            case ev.Finished():
                return self._finished(node, event)
            case ev.Ended():
                return self._ended(node, event, progress)
            case ev.Opened(items=tuple() as items):
                return f"[node] {node} has {counted(len(items), 'item')}"
            case ev.Picked():
                return f"[node] {node}: {plain(event.winner)} wins, because {plain(event.why)}"
            case ev.Handled() if (view := progress.node(event.node)) and view.kind != "gate":
                return f"[node] {node} failed, and {plain(event.handler)} did without it"
            case ev.Waiting(request=request) if request.reason == "approval":
                return f"[approval] {node}: {first_line(request.text)}"
            case ev.Waiting(request=request) if request.reason == "time":
                return self._timer(event, progress)
            case ev.Waiting(request=request):
                view = progress.node(event.node)
                waits = "asks" if view and view.kind == "ask" else _WAITS[request.reason]
                said = f": {first_line(request.text)}" if request.text else ""
                return f"[node] {node} {waits}{said}"
            case ev.Sent() if event.by.channel == "timeout":
                return f"[node] {node} was not answered, and takes {first_line(event.text)}"
            case ev.Overruled():
                return (
                    f"[approval] {node} said {event.verdict}; {plain(event.by.name)} overrules it"
                )
            case ev.Answered():
                answer = "approved" if event.approved else "denied"
                return f"[approval] {node} {answer} by {plain(event.by.name)}"
        return None

    def _timer(self, event: ev.Waiting, progress: Progress) -> str | None:
        instance, view = (event.node, event.take), progress.node(event.node)
        if self._polled.get(instance) == event.request.text:
            return None
        self._polled[instance] = event.request.text
        gives_up = view.deadline if view else None
        return f"[node] {plain(event.node)} waits {timer_text(event.request, gives_up)}"

    def _finished(self, node: str, event: ev.Finished) -> str | None:
        result = event.result
        if result.cached:
            self._cached[node] = f" (cached from {plain(result.cached)})"
        if result.outcome in ("lost", "interrupted"):
            return f"[node] {node} was {result.outcome}"
        failure = result.failure
        only_looks = event.task in ("reconcile", "poll")
        if failure is None or only_looks or failure.kind in ("quota", "conflict"):
            return None
        self._last_failure[node] = failure.message
        return f"[fail] {node}{self._cached.pop(node, '')} — {first_line(failure.message)}"

    def _ended(self, node: str, event: ev.Ended, progress: Progress) -> str | None:
        told, cached = self._last_failure.pop(node, None), self._cached.pop(node, "")
        if event.status == "passed":
            view = progress.node(event.node) if told is None else None
            return f"[join] {node}" if view and view.kind == "join" else f"[ok] {node}{cached}"
        if event.status == "cancelled":
            return f"[skip] {node} — cancelled"
        if event.status == "skipped":
            if event.cause == "--only":
                return None
            if event.cause in (None, event.node):
                return f"[skip] {node} — its condition is false"
            return f"[skip] {node} — because of {plain(str(event.cause))}"
        message = event.failure.message if event.failure else "it failed"
        return None if message == told else f"[fail] {node} — {first_line(message)}"


def _of_run(event: ev.Event) -> str | None:
    match event:
        case ev.Retired(why="loop"):
            targets = ", ".join([str(event.target), *event.targets])
            return plain(f"[run] {event.sender} sends the work back to {targets}")
        case ev.Retired(why="revise"):
            return f"[run] {plain(event.by.name)} sends the work back to {listed(event.targets)}"
        case ev.Signalled():
            return f"[node] {plain(event.node)} has its signal, from {plain(event.by.name)}"
        case ev.Compared(outside=True) if event.changed:
            return f"[run] changed outside this run: {listed(event.changed)}"
        case ev.Retired(why="proof"):
            again = listed(event.nodes)
            return f"[run] the files changed after they were verified, so {again} will run again"
        case ev.Retired(why="files"):
            return f"[run] the files have changed, so {listed(event.nodes)} will ask again"
        case ev.Retired(why="retry" | "rewind" | "amend"):
            return f"[run] {event.why} by {plain(event.by.name)}: {listed(event.nodes)}"
        case ev.Amended():
            return f"[run] amended by {plain(event.by.name)}"
        case ev.Paused():
            return f"[run] paused by {plain(event.by.name)}"
        case ev.Halted(why="cancelled"):
            return f"[run] cancelled by {plain(event.by.name)}"
        case ev.Throttled():
            return f"[run] {plain(event.provider)} is over its quota until {moment(event.until)}"
    return None
