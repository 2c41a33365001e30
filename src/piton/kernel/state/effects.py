"""Which `once` nodes may have had their effect, so that none runs a second time on a guess.

An effect is remembered by address, and outlives the instance that had it.
"""

from collections.abc import Iterable

from piton.graph.results import Result
from piton.kernel.state.instance import Instance, path_of


class Effects:
    def __init__(self) -> None:
        # The address and alias of each `once` node that has started -> its last result.
        self.started: dict[str, Result | None] = {}
        # Addresses that are known to have had their effect, and that the run has yet to reach.
        self.confirmed: set[str] = set()
        # After a salvage, part of the journal is missing, so any `once` node may have run.
        self.all_in_doubt = False
        # Node paths that may be a started node which an amendment renamed or made a map.
        self.renamed: set[str] = set()
        # Addresses that are known not to have had their effect, despite the two doubts above.
        self._cleared: set[str] = set()
        # Address -> the alias of the item that started there.
        self._alias_at: dict[str, str | None] = {}
        # Each map -> the aliases of the items that are in its list now.
        self._listed: dict[str, set[str | None]] = {}
        # Address or alias -> the number of the event at which the node's work saw the files.
        self._ran_at: dict[str, int] = {}

    def note_work(self, instance: Instance, result: Result | None, seq: int | None = None) -> None:
        """The node's work has started, or has ended with this result."""
        self.started.update(dict.fromkeys(effect_names(instance), result))
        self._alias_at[instance.address] = instance.alias
        if seq is not None:
            self._ran_at.update(dict.fromkeys(effect_names(instance), seq))

    def note_items(self, owner: Instance, items: Iterable[Instance]) -> None:
        self._listed[owner.alias or owner.address] = {item.alias for item in items}

    def note_happened(self, instance: Instance) -> Result:
        """A person or `reconcile` says that it had its effect. Returns the result to keep."""
        last = self.started.get(instance.alias or instance.address)
        self.note_work(instance, last)
        if instance.status == "pending":
            self.confirmed.add(instance.address)
        return last if last and last.outcome == "passed" else Result("passed")

    def note_did_not_happen(self, instance: Instance) -> None:
        for name in effect_names(instance):
            self.started.pop(name, None)
        self._cleared.add(instance.address)

    def note_renamed(self, paths: tuple[str, ...]) -> None:
        self.renamed.update(paths)
        self._cleared -= {address for address in self._cleared if path_of(address) in paths}

    def has_started(self, instance: Instance) -> bool:
        return instance.address in self.started

    def ran_at(self, instance: Instance) -> int | None:
        """When a started `once` node really ran. Learning later that it did proves nothing new."""
        name = instance.alias or instance.address
        return self._ran_at.get(name, 0) if name in self.started else None

    def may_have_happened(self, instance: Instance) -> bool:
        if instance.alias in self.started:
            return True
        # Another item started at this address. Unless that item is now elsewhere in the list,
        # this one may be an edited version of it.
        if self.has_started(instance) and not self._is_listed(self._alias_at[instance.address]):
            return True
        renamed = bool(self.renamed) and instance.path in self.renamed and not instance.is_map
        in_doubt = renamed or (self.all_in_doubt and instance.node.once)
        return in_doubt and instance.address not in self._cleared

    def explain_doubt(self, instance: Instance) -> str:
        if instance.alias and self.has_started(instance) and instance.alias not in self.started:
            return "Its item is new, but the one that it replaces in the list has already started."
        if instance.path in self.renamed and not self.has_started(instance):
            return (
                "An amendment renamed or reshaped a `once` node that had already started, and "
                "this may be that node, so it may have had its effect."
            )
        return "It has started before and may have had its effect, and it has no `reconcile`."

    def _is_listed(self, alias: str | None) -> bool:
        if alias is None:
            return False
        items = [alias[: at + 1] for at, mark in enumerate(alias) if mark == "]"]
        return all(item in self._listed[item.rpartition("[")[0]] for item in items)


def effect_names(instance: Instance) -> tuple[str, ...]:
    return (instance.address, instance.alias) if instance.alias else (instance.address,)
