"""The work of a node with `cache: true`: restore an earlier result, or work and draft an entry.

The checks, the scope and the merge follow as usual in both cases.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from piton.errors import Unavailable
from piton.execution.attempt import process
from piton.execution.attempt.context import Attempt
from piton.execution.cache import entries, keys
from piton.execution.cache.entries import Cache, Entry
from piton.execution.cache.files import DIGEST_CHARS, States, digest_of_states
from piton.execution.masking import Masker
from piton.execution.order import promised_paths
from piton.execution.store import VARIABLE, Store
from piton.folder import digest_of
from piton.graph.results import Result, Usage
from piton.graph.scopes import covers
from piton.workspace.git import printable

MAX_ENTRY_BYTES = 1 << 30


class NotCached(Exception):
    """The message says why."""


def reuse_or_work(attempt: Attempt, work: Callable[[Attempt], None]) -> None:
    """Trouble with the cache never fails the node. It is noted in the node's log."""
    cached = None
    try:
        cached = _CachedWork(attempt)
        if cached.reuse():
            return
    except (NotCached, OSError) as why:
        cached = None
        _note(attempt, f"The cache is not used: {why}")
    work(attempt)
    if cached and attempt.result.outcome == "passed":
        try:
            cached.draft_entry()
        except (NotCached, OSError) as why:
            _note(attempt, f"This result is not cached: {why}")


class _CachedWork:
    """Made before the work, whose inputs it records."""

    def __init__(self, attempt: Attempt) -> None:
        order, root = attempt.order, attempt.workdir.root
        assert order.cache
        self._attempt, self._order, self._may_reuse = attempt, order, order.cache.reuse
        url = os.environ.get(VARIABLE, "").strip() or order.cache.store
        self._store = Store(url) if url else None
        self._cache = Cache(attempt.folder.path.parent)
        self._cache.make()
        files = self._files = self._cache.files(root, remember=not attempt.workdir.is_private)
        for name in filter(None, (*order.node.produces, order.node.handoff)):
            if not Path(os.path.normpath(attempt.workdir.locate(name))).is_relative_to(root):
                raise NotCached(f"{name} is outside the workspace.")
        self._read = files.states(files.matching(order.node.reads))
        if not self._read:
            raise NotCached("`reads` matches no file. Its globs start from the workspace.")
        self._before = files.states(entries.writable_files(files, order))
        self._stamps = dict(files.stamps)
        self._notes = keys.notes_of(attempt.folder)
        self._tree = self._judged_tree()
        self._key = keys.key_of(order, os.environ, self._read, self._notes, self._tree)
        files.save()

    def reuse(self) -> bool:
        for entry in self._entries() if self._may_reuse else ():
            now = self._files.states({*self._before, *entry.written})
            wanted = entry.to_restore(now)
            if wanted is None or not all(self._may_replace(entry, path, now) for path in wanted):
                continue
            blobs = [state[:DIGEST_CHARS] for state in wanted.values() if state]
            if all(map(self._has_blob, blobs + _output_blob(entry.result))):
                self._cache.put(entry)
                self._restore(wanted)
                self._take_result(entry.result)
                return True
        return False

    def draft_entry(self) -> None:
        attempt, result, files = self._attempt, self._attempt.result, self._files
        if attempt.node.kind == "gate" and result.verdict != "accept":
            return
        if result.ref and (result.ref.cut or any(e.kind == "file" for e in result.evidence)):
            raise NotCached("its output is cut short, or is the path of a file.")
        files.forget_listing()
        before = self._before
        after = files.states({*before, *entries.writable_files(files, self._order)})
        written = self._changed(before, after)
        read = files.states(files.matching(attempt.node.reads))
        if strays := self._changed(self._read, read) - written:
            raise NotCached(f"{printable(min(strays))}, which it reads, changed while it ran.")
        if keys.notes_of(attempt.folder) != self._notes or self._judged_tree() != self._tree:
            raise NotCached("$PITON_FILES, or the tree that it judged, changed while it ran.")
        kept = {path: after[path] for path in written if path in after}
        for path, state in kept.items():
            if state.endswith("l") or printable(path) != path:
                raise NotCached(f"{printable(path)} is a link, or its name is not UTF-8.")
        if sum(files.stamps[path][0] for path in kept) > MAX_ENTRY_BYTES:
            raise NotCached("it wrote more than 1 GiB.")
        for path, state in kept.items():
            self._keep(files.root / path, files.stamps[path][0], state[:DIGEST_CHARS])
        if result.ref:
            self._keep(attempt.folder.path / result.ref.path, result.ref.size, result.ref.sha256)
        entry = Entry(
            self._key,
            replace(result, evidence=(), model=attempt.progress.model, cached=self._order.run),
            {path: (before.get(path, ""), after.get(path, "")) for path in sorted(written)},
            digest_of_states({p: state for p, state in before.items() if p not in written}),
        )
        self._share(entry)
        attempt.update_result(cache_entry=attempt.folder.store(entries.encode(entry), json=True))

    def _judged_tree(self) -> str:
        """A proof or a gate vouches for all the files, whatever it `reads`."""
        if not (self._order.proof or self._order.node.kind == "gate"):
            return ""
        watched = self._attempt.workdir.watched
        if not (watched and watched.watch):
            raise NotCached("a proof or a gate is reused only for the same git tree.")
        return watched.watch.look()[0]

    def _changed(self, before: States, after: States) -> set[str]:
        """A file that was written again with the same content counts too."""
        stamps = self._files.stamps
        return {
            path
            for path in {*before, *after}
            if before.get(path) != after.get(path) or self._stamps.get(path) != stamps.get(path)
        }

    def _entries(self) -> Iterator[Entry]:
        if entry := self._cache.get(self._key):
            yield entry
        if self._store:
            try:
                with self._attempt.stop.interruptible():
                    entry = entries.decode(self._store.posted(entries.store_address(self._key)))
            except Unavailable as error:
                _note(self._attempt, f"The shared cache is not used: {error}")
                self._store = None
            else:
                yield from [entry] if entry and entry.key == self._key else ()

    def _may_replace(self, entry: Entry, path: str, now: States) -> bool:
        """A hit stays within the node's own files, and never destroys someone's edit."""
        target, present = self._files.root / path, now.get(path, "")
        promised = covers(promised_paths(self._order), path)
        if not (promised or covers(self._order.node.scope or (), path)):
            return False
        if ".git" in path.lower().split("/") or target.is_dir():
            return False
        if target.resolve() != Path(f"{self._files.root.resolve()}/{path}"):
            return False
        if present == entry.written[path][0]:
            return True
        return promised and (not present or (self._cache.blobs / present[:DIGEST_CHARS]).exists())

    def _has_blob(self, digest: str) -> bool:
        if not re.fullmatch("[0-9a-f]{64}", digest):
            return False
        blob, draft = self._cache.blobs / digest, self._draft()
        if blob.is_file() and digest_of(blob) == digest:
            return True
        if self._store is None:
            return False
        try:
            with self._attempt.stop.interruptible():
                self._store.get(digest, draft)
        except Unavailable:
            draft.unlink(missing_ok=True)
            return False
        draft.replace(blob)
        return True

    def _restore(self, wanted: States) -> None:
        # Not beside its target, where another node's snapshot would see it.
        draft = self._attempt.workdir.scratch / "restored"
        # Deletions come first: a folder may be taking a file's place.
        for path, state in sorted(wanted.items(), key=lambda pair: pair[1]):
            target, flags = self._files.root / path, state[DIGEST_CHARS:]
            if not state:
                target.unlink()
                continue
            mode = (0o777 if "x" in flags else 0o666) & (0o700 if "p" in flags else 0o777)
            draft.touch(mode)
            shutil.copyfile(self._cache.blobs / state[:DIGEST_CHARS], draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft, target)

    def _take_result(self, result: Result) -> None:
        attempt = self._attempt
        if ref := result.ref:
            data = (self._cache.blobs / ref.sha256).read_bytes()
            result = replace(result, ref=attempt.folder.store(data, json=ref.json))
        attempt.result = replace(result, evidence=attempt.result.evidence)
        free = Usage(cost_usd=0.0) if attempt.node.uses_model else None
        attempt.save_progress(usage=free, model=result.model, stale_handoff="")
        _note(attempt, f"Reused the result of run {result.cached}.")

    def _keep(self, source: Path, size: int, digest: str) -> None:
        """Copy a file's first `size` bytes. Masking changes the digest if they hold a secret."""
        masker, masked, draft = Masker(self._attempt.secrets), hashlib.sha256(), self._draft()
        try:
            with source.open("rb") as original, draft.open("wb") as copy:
                while chunk := original.read(min(1 << 20, size - original.tell())):
                    masked.update(safe := masker.feed(chunk))
                    copy.write(safe)
                masked.update(safe := masker.flush())
                copy.write(safe)
            if masked.hexdigest() != digest:
                raise NotCached(f"{source.name} holds a secret, or is still changing.")
            draft.replace(self._cache.blobs / digest)
        finally:
            draft.unlink(missing_ok=True)

    def _share(self, entry: Entry) -> None:
        if self._store:
            try:
                with self._attempt.stop.interruptible():
                    for digest in entry.blobs:
                        self._store.put(self._cache.blobs / digest, digest)
            except Unavailable as error:
                _note(self._attempt, f"This result is not shared: {error}")

    def _draft(self) -> Path:
        return self._cache.blobs / f".{os.urandom(8).hex()}"


def _output_blob(result: Result) -> list[str]:
    return [result.ref.sha256] if result.ref else []


def _note(attempt: Attempt, text: str) -> None:
    with suppress(OSError):
        process.MaskedStream(process.STDERR, attempt.secrets).print(f"[piton] {text}")
