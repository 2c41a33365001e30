"""Outputs that are too large for the journal, and so are files in the run's folder.

The kernel opens no file. Before a decision, the journal puts those that the graph can read into
`loaded`. After it, the journal writes `unsaved` to disk, before the events that name them.
"""

from typing import Any

from piton.graph.results import INLINE_BYTES, Ref, encoded, ref_to
from piton.kernel.state.instance import Instance


class LargeOutputs:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        # Digest -> the output, or the ValueError that says why it cannot be read.
        self.loaded: dict[str, Any] = {}
        self.unsaved: dict[str, bytes] = {}
        # The instances that have got a large output since the journal last looked.
        self.new: list[Instance] = []
        # After an amendment or a new round, other outputs are needed, so all are looked at again.
        self.changed = False

    def get(self, ref: Ref) -> Any:
        """Raises ValueError if the output was cut, or its file has changed."""
        found = self.loaded.get(ref.sha256, ValueError("nothing in the graph reads it"))
        if isinstance(found, ValueError):
            raise found
        return found

    def keep(self, value: Any) -> tuple[Any, Ref | None]:
        """An output as the journal holds it: itself if it is small, else a reference."""
        data = encoded(value)
        if len(data) <= INLINE_BYTES:
            return value, None
        ref = self._save(data, json=not isinstance(value, str))
        self.loaded[ref.sha256] = value
        return None, ref

    def file(self, value: Any, ref: Ref | None) -> str:
        """The path of a file that holds a whole output. Raises ValueError if it was cut."""
        ref = ref or self._save(encoded(value))
        ref.require_whole()
        return f"{self._folder}/{ref.path}"

    def _save(self, data: bytes, *, json: bool = False) -> Ref:
        ref = ref_to(data, json=json)
        self.unsaved[ref.sha256] = data
        return ref
