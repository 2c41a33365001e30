"""Whatever happens in a run, and wherever it is cut off, its checkpoint passes the rules."""

import json
import random
from collections import Counter
from contextlib import suppress

from msgspec.structs import replace
from support.simulation import CONFIG

from piton.compat.graph_mode import export
from piton.compat.graph_mode.rules import TRANSITIONS, check_state
from piton.compat.hyper_mass import export as journal
from piton.compat.run_record import replay
from piton.errors import PitonError
from piton.folder import RunFolder
from piton.formats.document import parse_document
from piton.formats.native.loader import Loader
from piton.graph.model import Back, Graph, Node, Repair
from piton.graph.plan import Plan, WaitCycle
from piton.graph.results import Result, failed, ref_to
from piton.kernel import commands as cmd
from piton.kernel.apply import begin
from piton.kernel.decide import decide
from piton.kernel.events import Created

TRAITS = [
    {"optional": True},
    {"attempts": 2},
    {"repair": Repair("run", "mend", 2)},
    {"for_each": ("x", "y")},
    {"access": "external"},
    {"condition": "false"},
    {"join": "always"},
    {"join": "any"},
]


def random_graph(rng, nested=False):
    nodes = []
    for number in range(rng.randint(1, 3 if nested else 6)):
        needs = tuple(node.id for node in nodes if rng.random() < 0.4)
        kind = rng.choice(["run", "run", "run", "gate", "approve", "turn", "join", "graph"])
        node = Node(f"n{number}", "run" if nested else kind, "work", needs=needs)
        if node.kind == "graph":
            node = replace(node, inner=random_graph(rng, nested=True))
        for trait in rng.sample(TRAITS, rng.randint(0, 2)):
            if node.kind == "run" or trait.keys() & {"for_each", "condition", "join"}:
                node = replace(node, **trait)
        if needs and rng.random() < 0.3:
            node = replace(node, back=(Back(rng.choice(needs), 2),))
        nodes.append(node)
    try:
        return Plan(Graph(tuple(nodes), jobs=2)).graph
    except WaitCycle:
        return random_graph(rng, nested)


def random_command(rng, state):
    def result(launch):
        if launch.event.task == "open":
            return Result("blocked")
        verdict = rng.choice(["accept", "accept", "revise", "reject", "blocked"])
        passed = Result("passed", verdict=verdict if launch.instance.node.kind == "gate" else None)
        return rng.choice([passed, passed, passed, failed("exit", "no"), Result("lost")])

    name = rng.choice([*state.waiting] or [*state.nodes])
    if rng.random() < 0.7:
        ended = [(n, result(one)) for n, one in state.launches.items() if rng.random() < 0.7]
        return cmd.Tick(tuple(ended), start=rng.random() < 0.9)
    if state.waiting and rng.random() < 0.8:
        answers = cmd.Answer(name, rng.random() < 0.7), cmd.Resolve(name, rng.random() < 0.5)
        return rng.choice(
            [
                *answers,
                answers[0],
                cmd.Submit(name, ref_to(b"done")),
            ]
        )
    reworks = cmd.Rerun(failed=True), cmd.Rerun(rewind=(name,), restart=True)
    amend = cmd.Rerun(graph=random_graph(rng), config=CONFIG, inputs={}, restart=True)
    return rng.choice([*reworks, amend, cmd.Cancel(), cmd.Pause(), cmd.Resume(), cmd.Resume()])


def test_every_moment_of_random_runs_is_a_valid_checkpoint(tmp_path):
    folder, seen = RunFolder(tmp_path), Counter()
    for seed in range(120):
        rng = random.Random(seed)
        events = [Created("trial", "", random_graph(rng), CONFIG, str(tmp_path))]
        state = begin(events[0], str(folder.path))
        for _ in range(30):
            with suppress(PitonError):
                if not (new := decide(state, random_command(rng, state), 1.0)):
                    continue
                events += new
                record = replay(events, folder)
                checkpoint = json.loads(export.write(record))
                assert not list(check_state(checkpoint)), seed
                seen.update(node["status"] for node in checkpoint["nodes"])
                seen[f"run {checkpoint['status']}"] += 1
        record = replay(events, folder)
        document = parse_document(export.write(record), tmp_path / "state.json")
        assert Loader(None, None).compile(document).format == "graph-mode"
        lines = journal.write(record).splitlines()
        assert json.loads(lines[0])["event"] == "run.created"
    runs = ("RUNNING", "COMPLETE", "FAILED", "BLOCKED", "NEEDS_APPROVAL")
    assert seen.keys() == {*TRANSITIONS, *(f"run {state}" for state in runs)}
