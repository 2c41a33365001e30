"""The runner's part of `cache: true`: an order's key, hits that need no process, new entries."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from piton.errors import Unavailable
from piton.execution.cache import entries, keys
from piton.execution.cache.entries import Cache
from piton.execution.cache.files import DIGEST_CHARS, States, TooMuchToRead
from piton.execution.order import Caching, Order
from piton.folder import RunFolder
from piton.graph.results import Evidence, Ref, Result, Usage, ref_to
from piton.kernel.state import State
from piton.runner.upstream import direct_sources
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import printable

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

# The runner must stay responsive. An attempt reads anything larger, and remembers its digests.
BYTES_FOR_A_NODE = 16 << 20


class CachedNodes:
    def __init__(self, folder: RunFolder, state: State, shell: Mapping[str, str]) -> None:
        self._folder, self._state, self._shell = folder, state, dict(shell)
        self._cache = Cache(folder.path.parent)
        self._files = self._cache.files(Path(state.workspace), remember=True)
        self._uploads: ThreadPoolExecutor | None = None

    def with_cache(self, order: Order) -> Order:
        """The order with `cache` set, unless it has comments or messages or was taken over."""
        state = self._state
        launch = state.launches[order.launch]
        instance = launch.instance
        if launch.event.task != "work" or instance.role not in ("node", "item") or order.node.once:
            return order
        if order.comments or order.messages or order.by_hand or order.continues:
            return order
        # A retry, rewind, amendment or loop asks for the work to be done again.
        again = instance.attempt > 1 or any(
            old.launches for old in state.history_at.get(instance.address, ())
        )
        needs = {
            f"{need.address} {need.status}": need.result for need in direct_sources(state, instance)
        }
        digest = keys.order_digest(order, self._folder, needs)
        reuse = not (again or state.options.no_cache)
        return replace(order, cache=Caching(digest, reuse, self._configured_store()))

    def hit(self, order: Order) -> Result | None:
        """The earlier result, if its files are in place and nothing is left to run or restore."""
        node = order.node
        if not (order.cache and order.cache.reuse) or order.isolation != "none" or node.queue:
            return None
        if node.check or node.handoff or node.fails_before or node.kind == "gate" or order.proof:
            return None
        try:
            return self._hit(order)
        except (TooMuchToRead, OSError, WorkspaceError):
            return None

    def files_may_have_changed(self) -> None:
        self._files.forget_listing()

    def publish(self, result: Result) -> None:
        """Let later runs use the entry that the attempt of a passed node drafted."""
        assert result.cache_entry
        with suppress(OSError):
            if draft := entries.decode((self._folder.path / result.cache_entry.path).read_bytes()):
                produced = tuple(one for one in result.evidence if one.kind == "file")
                entry = replace(draft, result=replace(draft.result, evidence=produced))
                self._share(self._cache.put(entry))

    def close(self) -> None:
        self._files.save()
        if self._uploads:
            self._uploads.shutdown()

    def _hit(self, order: Order) -> Result | None:
        files = self._files
        files.allowance = BYTES_FOR_A_NODE
        read = files.states(files.matching(order.node.reads))
        key = keys.key_of(order, self._shell, read, keys.notes_of(self._folder), "")
        entry = self._cache.get(key)
        if entry is None or entry.result.ref:
            return None
        now = files.states({*entries.writable_files(files, order), *entry.written})
        expected = [one.evidence for one in order.expects]
        present = now | files.states(one.name for one in expected)
        if entry.to_restore(now) != {} or not _match((*entry.result.evidence, *expected), present):
            return None
        free = Usage(cost_usd=0.0) if order.agent else None
        return replace(entry.result, reads=self._manifest(read), usage=free)

    def _manifest(self, read: States) -> Ref:
        """Store the digests of what the node read. Hard-linking an earlier copy saves an fsync."""
        data = msgspec.json.encode({printable(p): s[:DIGEST_CHARS] for p, s in read.items()})
        ref = ref_to(data, json=True)
        kept, own = f"{self._cache.hints}/{ref.sha256}", f"{self._folder.path}/{ref.path}"
        with suppress(OSError), open(kept, "rb", buffering=0) as file:
            if file.read() == data:
                with suppress(FileExistsError):
                    os.link(kept, own)
                return ref
        self._folder.store(data, json=True)
        with suppress(OSError):
            os.link(own, kept)
        return ref

    def _configured_store(self) -> str | None:
        url = self._state.config.store
        if url and "://" not in url:
            return os.path.join(self._state.workspace, os.path.expanduser(url))
        return url

    def _share(self, entry: Path) -> None:
        from piton.execution.store import VARIABLE, Store

        if not (url := self._shell.get(VARIABLE, "").strip() or self._configured_store()):
            return
        import logging
        from concurrent.futures import ThreadPoolExecutor

        def upload() -> None:
            try:
                Store(url).post(entry, entries.store_address(entry.name))
            except Unavailable as error:
                logging.getLogger("piton").warning("warning: a result is not shared: %s", error)

        self._uploads = self._uploads or ThreadPoolExecutor(1)
        self._uploads.submit(upload)


def _match(evidence: tuple[Evidence, ...], files: States) -> bool:
    return all(files.get(one.name, "")[:DIGEST_CHARS] == one.sha256 for one in evidence)
