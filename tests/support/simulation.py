"""Run a graph through the kernel alone, with scripted results in place of processes."""

from piton.graph.config import Agent, Config
from piton.kernel import commands, events
from piton.kernel.apply import begin
from piton.kernel.decide import decide

CONFIG = Config("mine", agents={"mine": Agent("command", ("true",))})


def simulate(graph, folder, result_of, past=()):
    """The state at the end. `result_of(state, instance)` ends each launch and approval."""
    state = begin(events.Created("trial", "", graph, CONFIG, str(folder)), str(folder))
    if past:
        decide(state, commands.Recall(tuple(past), "elsewhere"), 1.0)
    results = ()
    while not state.ended:
        decide(state, commands.Tick(results, start=False), 1.0)
        results = ()
        asking = [i for i in state.waiting.values() if i.request.reason == "approval"]
        if asking:
            approved = result_of(state, asking[0]).outcome == "passed"
            decide(state, commands.Answer(asking[0].address, approved), 1.0)
            continue
        decide(state, commands.Tick(), 1.0)
        results = tuple((n, result_of(state, run.instance)) for n, run in state.launches.items())
        if not results:
            break
    return state
