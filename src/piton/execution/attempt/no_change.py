"""Fail an agent that reports success but changed no file, now or in an earlier attempt."""

import re
from collections.abc import Iterator

from piton.execution.attempt.answers import UNCHANGED
from piton.execution.attempt.context import Attempt, Failed
from piton.execution.attempt.launch_files import Progress, read_record
from piton.execution.order import Order
from piton.graph.expressions import as_text
from piton.graph.results import SUMMARY_CHARS, Changes, Result
from piton.workspace.reads import manifest

# As it was asked for, or as models put it: "**No changes** are needed, since ...".
_NO_CHANGE = re.compile(r"\bNO CHANGE|(?:^|\")[ *_`#>-]*(?i:no changes?)\b", re.MULTILINE)


def require_change(attempt: Attempt) -> None:
    result, changes = attempt.result, attempt.result.changes
    if result.outcome != "passed" or not changes or changes.files or changes.unchecked:
        return
    if result.cached:
        return
    answer = as_text(attempt.folder.load(result.ref) if result.ref else result.output)
    if _NO_CHANGE.search(answer) or _wrote_unseen(attempt) or _changed_earlier(attempt, changes):
        return
    raise Failed(
        "evidence",
        "it answered, but git shows no changed file in its `writes`. If nothing needs "
        f'to change, its answer must say "{UNCHANGED} why".',
        answer[-SUMMARY_CHARS:],
    )


def _wrote_unseen(attempt: Attempt) -> bool:
    """Whether it wrote a file in a way that git misses: an ignored one, or the same content."""
    order, root = attempt.order, attempt.workdir.root
    # A worktree that was made for this launch is newer than an earlier launch's prompt.
    began = order.launch if attempt.workdir.is_private else order.continues or order.launch
    asked = attempt.folder.prompt(began)
    if not asked.exists():
        return False
    since = asked.stat().st_mtime_ns
    paths = (root / name for name in manifest(root, order.node.writes))
    return any(path.exists() and path.stat().st_mtime_ns > since for path in paths)


def _changed_earlier(attempt: Attempt, now: Changes) -> bool:
    """Whether an earlier launch of this node changed a file that has not been put back since."""
    earlier = list(_earlier_changes(attempt))
    written = {path for changes in earlier for path in changes.files}
    changed = attempt.workdir.differing(earlier[0].before, now.after) if written else ()
    return not written.isdisjoint(changed)


def _earlier_changes(attempt: Attempt) -> Iterator[Changes]:
    order, folder = attempt.order, attempt.folder
    names = (path.name for path in attempt.files.parent.iterdir())
    for launch in sorted(int(name) for name in names if name.isdecimal()):
        if launch >= order.launch:
            return
        other = read_record(folder, launch, Order)
        if other and other.address == order.address and other.purpose != "merge":
            record = read_record(folder, launch, Result) or read_record(folder, launch, Progress)
            if record and record.changes and record.changes.before:
                yield record.changes
