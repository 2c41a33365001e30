"""One node in full, and windows on the files that a run keeps."""

import codecs
import os
import re
from typing import BinaryIO

from piton.control.views import logs
from piton.control.views.candidates import Comparison, comparison
from piton.control.views.display import item_text
from piton.control.views.run_reader import RunReader, handle_of, with_whereabouts
from piton.errors import NotFound
from piton.execution.commands import command_text
from piton.folder import size_of
from piton.graph.model import Frozen
from piton.kernel.state import ENDED, Instance
from piton.kernel.views import NodeView, node_view
from piton.kernel.waits import takes_signal

_KEPT = re.compile(r"(logs|content|attempts)/.+")
# The bytes of a character whose first byte lies before a window.
_REST_OF_A_CHARACTER = re.compile(rb"[\x80-\xbf]{0,3}")


class File(Frozen, frozen=True):
    """`path` is relative to the run's folder."""

    path: str
    size: int


class Launch(Frozen, frozen=True, omit_defaults=False):
    """One start of a node. The two streams may still be empty."""

    launch: int
    round: int
    attempt: int
    task: str
    # A loop, repair, retry or amendment has replaced the instance that it was for.
    replaced: bool
    stdout: File
    stderr: File
    prompt: File | None


class Detail(Frozen, frozen=True, omit_defaults=False):
    """The output, evidence and patch are in `node`. `window` reads what their `Ref`s point at."""

    node: NodeView
    # The command, prompt or question as it was written.
    body: str
    # Oldest first, those of earlier rounds too.
    launches: list[Launch]
    earlier: list[NodeView]
    # For an item of a map: its value, unless its id shows that.
    item: str = ""
    # It is a finished repair, or an amendment removed it. `node` is then its last instance.
    removed: bool = False
    # For a `best_of` node, and for the gate or question that picks its winner.
    comparison: Comparison | None = None
    # It is a `wait: signal` that has not ended, and the value of a signal that came early.
    takes_signal: bool = False
    early_signal: str | None = None


class Window(Frozen, frozen=True, omit_defaults=False):
    """The bytes of a file from `start` up to `end`, as text. The next window begins at `end`."""

    text: str
    start: int
    end: int
    size: int


def detail(run: RunReader, node: str) -> Detail:
    def file(path: os.PathLike[str]) -> File:
        return File(os.path.relpath(path, run.path), size_of(os.fspath(path)))

    def launch(instance: Instance, number: int, attempt: int, task: str) -> Launch:
        folder = handle_of(run).folder
        out, err, prompt = (file(f(number)) for f in (folder.stdout, folder.stderr, folder.prompt))
        place = (number, instance.round, attempt, task, instance.retired)
        return Launch(*place, out, err, prompt if prompt.size else None)

    with handle_of(run).journal() as journal:
        state = journal.state
        earlier = [one for one in state.history if one.address == node and one.status != "pending"]
        present = earlier.pop() if earlier and node not in state.nodes else state.find(node)
        earlier = [one for one in earlier if one.launches or one.status != "skipped"]
        owners = {number: one for one in (*earlier, present) for number in one.launches}
        started = run.logs(node, min(owners) - 1) if owners else []
        is_due = not (present.retired or present.is_map or present.status in ENDED)
        return Detail(
            with_whereabouts(run, node_view(state, present)),
            command_text(present.node.body),
            [
                launch(owners[log.launch], log.launch, log.attempt, log.task)
                for log in started
                if log.launch in owners
            ],
            [node_view(state, one) for one in earlier],
            item_text(present),
            present.retired,
            comparison(run, state, present),
            is_due and takes_signal(state, present.address),
            state.signals.get(present.address) if is_due else None,
        )


def window(run: RunReader, path: str, offset: int = 0, limit: int = logs.TAIL_BYTES) -> Window:
    """Up to `limit` bytes from `offset`, which counts from the end if it is negative.

    It holds whole characters only, and costs the same whatever the file's size.
    """
    with open_kept(run, path) as file:
        size = os.fstat(file.fileno()).st_size
        start = file.seek(max(size + offset, 0) if offset < 0 else min(offset, size))
        data = file.read(min(limit, size - start))
    end = start + len(data)
    rest = _REST_OF_A_CHARACTER.match(data) if start else None
    skipped = rest.end() if rest else 0
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data[skipped:], final=end == size)
    return Window(text, start + skipped, end - len(decoder.getstate()[0]), size)


def open_kept(run: RunReader, path: str) -> BinaryIO:
    """A log, prompt, patch or stored output, by its path from the run's folder."""
    file = logs.open_within(run.path, path) if _KEPT.fullmatch(path) else None
    if file is None:
        raise NotFound(
            f'run {run.id} keeps no file "{path}". Only plain files under its logs/, content/ '
            "and attempts/ are read, and no link is followed."
        )
    return file
