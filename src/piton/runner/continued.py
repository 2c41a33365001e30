"""The conversation that a node with `continues` goes on with."""

from contextlib import suppress

from piton.execution.attempt.launch_files import Progress, read_record
from piton.execution.order import Continued, Order
from piton.folder import RunFolder
from piton.graph.expressions import as_text
from piton.kernel.state import Instance, State

# The most of the earlier prompt, and of the earlier answer, that is told again.
RETOLD_CHARS = 32 << 10


def continued(folder: RunFolder, state: State, instance: Instance) -> Continued | None:
    """None if the ancestor was skipped, so that there is no conversation."""
    ancestor = state.at(instance.frame, instance.frame.plan.steps[str(instance.node.continues)])
    worker = state.nodes[ancestor.winner] if ancestor.winner else ancestor
    if worker.result is None:
        return None
    prompt, answer, conversation = as_text(worker.node.body), worker.result.output, None
    if worker.result.ref:
        with suppress(OSError, ValueError):
            answer = folder.load(worker.result.ref)
    if worker.worked:
        with suppress(OSError):
            prompt = folder.prompt(worker.worked).read_text("utf-8")
        order, agent = read_record(folder, worker.worked, Order), state.agent(instance)
        progress = read_record(folder, worker.worked, Progress)
        # A conversation is kept by one program, on the machine where it ran.
        same = order and order.agent and agent and order.agent.provider == agent.provider
        if same and progress and not (worker.result.host or instance.node.queue):
            conversation = progress.conversation
    said = "" if answer is None else as_text(answer)
    return Continued(ancestor.address, conversation, _cut(prompt), _cut(said))


def _cut(text: str) -> str:
    half = RETOLD_CHARS // 2
    return text if len(text) <= RETOLD_CHARS else f"{text[:half]}\n[...]\n{text[-half:]}"
