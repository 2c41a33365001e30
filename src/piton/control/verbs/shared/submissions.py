"""Reading and checking the answer to a turn, and archiving answers that are replaced."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from piton.control.store.identity import masked, secret_values
from piton.errors import Refused
from piton.execution.attempt.answers import problem_with
from piton.execution.masking import Masker
from piton.folder import RunFolder, digest_of
from piton.formats.document import read_text
from piton.formats.tree import Unreadable
from piton.graph.results import Evidence
from piton.graph.scopes import covers
from piton.kernel.commands import Submit
from piton.kernel.events import Author
from piton.kernel.expression_values import rendered
from piton.kernel.state import Instance, State
from piton.runner.orders import turn_file


class NotWritten(Refused):
    """The turn's file holds no answer yet."""


def submission(
    folder: RunFolder,
    state: State,
    turn: Instance,
    text: str | None,
    file: Path | None,
    by: Author,
    digest: str | None = None,
) -> Submit:
    """The answer in `text`, else in `file`, else in the turn's own file. Refuses an invalid one."""
    # The kernel checks this too, but by then the turn's file would have been overwritten.
    if turn.request and digest not in (None, turn.request.digest):
        raise Refused(
            f'what "{turn.address}" asks has changed since request {digest}. '
            f"Read the new request, {turn.request.digest}, with `piton next`, and answer that."
        )
    own = _file(folder, state, turn)
    in_place = text is None and (file is None or file.resolve() == own.resolve())
    if text is None:
        # After a failed check the answer may well stand, while the files around it are mended.
        again = turn.attempt > 1 or (turn.round == 1 and turn.feedback)
        if in_place and not (again and own.is_file()):
            _require_written(turn, own)
        text = _text_of(file or own)
        if file and not in_place:
            _require_in_scope(state, turn, file, own)
    if not text.strip():
        raise NotWritten(f'the answer to "{turn.address}" is empty. Write it, then submit again.')
    text = masked(state, text)
    if problem := problem_with(rendered(state, turn), text):
        raise Refused(
            f'"{turn.address}": {problem}\nMend it and submit again; the turn stays open.'
        )
    data = text.encode(errors="replace")
    # The turn's own file is what later nodes read, and what a later edit is noticed in.
    # In the run's folder it must hold no secret; elsewhere it is the user's, and stays as it is.
    if not in_place or own.is_relative_to(folder.path):
        own.parent.mkdir(parents=True, exist_ok=True)
        own.write_bytes(data)
    return Submit(turn.address, folder.store(data), digest, by=by)


def written(folder: RunFolder, state: State, by: Author) -> tuple[list[Submit], list[str]]:
    """A submission for each open turn whose file is written, and why any file was refused."""
    taken, problems = [], []
    for turn in _open(state):
        try:
            _require_written(turn, _file(folder, state, turn))
            taken.append(submission(folder, state, turn, None, None, by))
        except NotWritten:
            continue
        except Refused as refusal:
            problems.append(str(refusal))
    return taken, problems


def require_unedited(folder: RunFolder, state: State) -> None:
    """Work that was accepted, and that later nodes have built on, must still be what it was."""
    at_work = {_file(folder, state, turn) for turn in _open(state)}
    for turn, evidence in _accepted(state):
        path = Path(state.workspace, evidence.name)
        if path not in at_work and path.is_file() and digest_of(path) != evidence.sha256:
            assert evidence.ref
            raise Refused(
                f'{path} was edited after it was accepted for "{turn.address}". To use the edit, '
                f"run `{shlex.join(['piton', 'rewind', folder.run, turn.address])}`, which "
                "archives it and asks again. What was accepted is kept in "
                f"{folder.path / evidence.ref.path}."
            )


def files_of(folder: RunFolder, state: State, addresses: set[str]) -> list[Path]:
    """The answers that these turns have left."""
    done = [Path(state.workspace, e.name) for t, e in _accepted(state) if t.address in addresses]
    return done + [_file(folder, state, t) for t in _open(state) if t.address in addresses]


def archive(folder: RunFolder, state: State, files: list[Path]) -> None:
    """Move answers out of the way of their turns' next round, into the run's own folder."""
    for number, file in enumerate(filter(Path.is_file, files)):
        target = folder.path / "archive" / str(state.seq) / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        target = target.with_stem(f"{file.stem}-{number}") if target.exists() else target
        shutil.move(file, target)
        if not target.is_symlink():
            Masker(secret_values(state)).file(target)


def _open(state: State) -> list[Instance]:
    return [i for i in state.waiting.values() if i.request and i.request.reason == "turn"]


def _accepted(state: State) -> Iterator[tuple[Instance, Evidence]]:
    for maker, evidence in state.files.values():
        if not maker.retired and maker.submitted and evidence.ref == maker.submitted:
            yield maker, evidence


def _file(folder: RunFolder, state: State, turn: Instance) -> Path:
    return Path(state.workspace, turn_file(folder, state, turn))


def _require_written(turn: Instance, file: Path) -> None:
    if not file.is_file():
        raise NotWritten(f'"{turn.address}" has no answer yet. Write it to {file}, or pass --file.')
    found = turn.result.evidence if turn.result else ()
    if any(e.kind == "file" and e.sha256 == digest_of(file) for e in found):
        raise NotWritten(
            f'{file} is as it was before "{turn.address}" was handed out, so it cannot be the '
            "answer. Read the work order (`piton next`), then write the file anew."
        )


def _require_in_scope(state: State, turn: Instance, file: Path, own: Path) -> None:
    """An answer saved among the user's files would fail the turn, as a change out of scope."""
    from piton.workspace.files import is_new_since

    node, workspace = rendered(state, turn), Path(state.workspace)
    before = turn.result and turn.result.changes and turn.result.changes.before
    promised = (os.path.normpath(Path(at, p)) for p in node.produces for at in ("", node.cwd or ""))
    path = os.path.relpath(file.resolve(), workspace)
    if node.scope is None or not before or covers((*node.scope, *promised), path):
        return
    if is_new_since(workspace, before, file):
        raise Refused(
            f'{path} is a new file that "{turn.address}" may not write. Move it to {own} and '
            "submit without --file; the turn stays open."
        )


def _text_of(file: Path) -> str:
    try:
        return read_text(file)
    except Unreadable as error:
        raise Refused(f"{file}: {error.message}") from None
