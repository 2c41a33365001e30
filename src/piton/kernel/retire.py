"""Which instances must be replaced when some are to run again. Every kind of rerun uses this."""

from collections import deque
from collections.abc import Iterable

from piton.graph.plan import between, reach
from piton.kernel.state import ENDED, Instance, State


class Retirement:
    """A set of instances, each with the reason, that is closed under the rule.

    Whatever needs a retired instance is retired. A map or inner graph that has ended is retired
    *partly* when one of its children is: it opens again, and its other children stay as they are.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._why: dict[Instance, str] = {}
        self._whole: set[Instance] = set()
        self._spread: set[Instance] = set()
        self._todo: deque[Instance] = deque()
        self._spared: set[Instance] = set()
        # Clean-up that passed a loop's failure on. It runs again only if that failure does.
        self._carriers: list[Instance] = []

    def add(
        self, instance: Instance, why: str, *, partly: bool = False, alone: bool = False
    ) -> None:
        self._why.setdefault(instance, why)
        if not partly and instance not in self._spared:
            self._whole.add(instance)
        if not alone and instance not in self._spread:
            self._spread.add(instance)
            self._todo.append(instance)

    def spare_children(self, instance: Instance) -> None:
        """Retire this map only partly, even where the rule would take all of it."""
        self._spared.add(instance)

    def close(self) -> dict[Instance, str]:
        """The instances to replace, outermost first."""
        state = self._state
        while self._todo:
            while self._todo:
                self._follow(self._todo.popleft())
            for later in self._carriers:
                if state.nodes.get(later.cause or "") in self._why:
                    self.add(later, f'it carries the failure of "{later.cause}"')
        for instance in [i for i in self._why if i.node.undoes and i.role == "node"]:
            self._redo_undone(instance)
        chosen = [
            instance
            for instance in self._why
            if (instance.status != "pending" or instance.address in state.children)
            and self._whole.isdisjoint(state.around(instance))
        ]
        chosen.sort(key=lambda instance: instance.position)
        return {instance: self._why[instance] for instance in chosen}

    def replaces(self, instance: Instance) -> bool:
        """Whether it goes, by itself or along with a parent."""
        return not self._whole.isdisjoint((instance, *self._state.around(instance)))

    def partly(self, instances: Iterable[Instance]) -> tuple[str, ...]:
        return tuple(i.address for i in instances if i not in self._whole)

    def _follow(self, instance: Instance) -> None:
        state, name = self._state, instance.address
        # Nothing after a node that has never run can have run, unless an import put it there.
        # To stop here keeps a loop's cost apart from the size of the graph behind it.
        untouched = instance.status == "pending" and instance.take == 1 and not state.imported
        if instance.role == "node" and not untouched:
            for step in instance.step.dependents:
                self.add(state.at(instance.frame, step), f'it needs "{name}"')
            for step in instance.step.waiters:
                later = state.at(instance.frame, step)
                if step.criterion or later.status in ("skipped", "cancelled"):
                    self.add(later, f'it waits for "{name}"')
                elif later.tainted:
                    self._carriers.append(later)
        if instance.parent is not None:
            owner = state.nodes[instance.parent]
            if owner.status in ENDED:
                self.add(owner, f'it holds "{name}"', partly=True)

    def _redo_undone(self, cleanup: Instance) -> None:
        """What was undone runs again, with the steps from there to the work that needs it."""
        state, frame = self._state, cleanup.frame
        if not any(done.launches for done in (cleanup, *state.inside(cleanup.address))):
            return
        assert cleanup.node.undoes
        undone = frame.plan.steps[cleanup.node.undoes]
        after = reach([cleanup.step], lambda step: step.dependents)
        again = [
            step
            for step in reach([undone], lambda step: step.dependents) - after
            if state.at(frame, step) in self._why
        ]
        for step in between([undone], again) if again else ():
            instance = state.at(frame, step)
            if instance not in self._why:
                self.add(instance, f'"{cleanup.address}" undid it', alone=True)
                # A new plan starts afresh, and is approved afresh.
                for holder in frame.plan.planned_by.get(step.node.id, ()):
                    self.add(state.at(frame, holder), "it is planned again", alone=True)
