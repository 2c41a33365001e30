"""Read and write a run's large outputs on behalf of the kernel, which opens no file."""

from piton.folder import RunFolder
from piton.graph.results import Ref
from piton.kernel.commands import Command, Rerun, Tick
from piton.kernel.expression_values import is_output_read
from piton.kernel.state import State


def load(folder: RunFolder, state: State, command: Command | None = None) -> None:
    """Load each large output that the graph can read, including those that `command` brings."""
    outputs = state.large_outputs
    amended = command.graph if isinstance(command, Rerun) else None
    everything = outputs.changed or amended is not None
    results = [(one, one.result) for one in (state.nodes.values() if everything else outputs.new)]
    for number, result in command.results if isinstance(command, Tick) else ():
        if result.ref and number in state.launches:
            results.append((state.launches[number].instance, result))
    needed: dict[str, Ref] = {
        result.ref.sha256: result.ref
        for instance, result in results
        if result and result.ref and result.output is None
        if is_output_read(state, instance, amended)
    }
    if everything:
        outputs.loaded = {key: value for key, value in outputs.loaded.items() if key in needed}
    for digest in needed.keys() - outputs.loaded.keys():
        try:
            outputs.loaded[digest] = folder.load(needed[digest])
        except ValueError as error:
            outputs.loaded[digest] = error
    outputs.new, outputs.changed = [], False


def save(folder: RunFolder, state: State) -> None:
    """Call this before the events that name these outputs are committed."""
    outputs = state.large_outputs
    while outputs.unsaved:
        folder.store(outputs.unsaved.popitem()[1])
