"""A verb that is killed in the middle of its work leaves the old state or the new one."""

from campaign.graphs import Graph
from campaign.scene import FAILED, KILLED, NEEDS_APPROVAL, RUN

MOST_KILLS = 10
CALLS = {"pwrite64": 24, "fdatasync,?fsync": 4, "?unlink,unlinkat": 2, "ftruncate": 2}
WORDS = {
    "approve": ("approve", RUN, "ask"),
    "retry": ("retry", RUN),
    "amend": ("amend", RUN, "graph.json"),
}


def trial(scene, verb, wanted):
    _prepare(scene, verb)
    scene.save()
    old = _facts(scene)
    # Of the three, only `retry` goes on to drive the run.
    code = NEEDS_APPROVAL if verb == "retry" else 0
    scene.call(*WORDS[verb], expect=code)
    new = _facts(scene)
    assert new != old
    for _ in range(min(wanted, MOST_KILLS)):
        _kill(scene, WORDS[verb])
        found = _facts(scene)
        assert found in (old, new), f"neither the old state nor the new: {found}"
        assert scene.run().audit().exit_code == 0
        scene.counts["faults"] += 1
        scene.counts["left the old state" if found == old else "left the new state"] += 1
        if found == old:
            scene.call(*WORDS[verb], expect=code)
            assert _facts(scene) == new
        scene.finish()


def _prepare(scene, verb):
    """Park a run where the verb has work to do."""
    graph = Graph(scene.dice)
    graph.add("once", "pay")
    graph.add("failing" if verb == "retry" else "plain", "make", ["pay"])
    graph.add("map", "spread", ["pay"])
    graph.add("approve", "ask", ["make", "spread"])
    graph.add("plain", "last", ["ask", "make"])
    graph.nodes["make"].pop("optional", None)
    scene.use(graph)
    scene.call(expect=FAILED if verb == "retry" else NEEDS_APPROVAL)
    if verb == "approve":
        scene.note_approval("ask")
        return
    # The second start of "make" is asked for, so the judge is shown only that one.
    kept = [line for line in scene.ledger.read_text().splitlines(True) if " make " not in line]
    scene.ledger.write_text("".join(kept))
    (scene.scratch / "mended").touch()
    if verb == "amend":
        graph.nodes["make"]["env"]["EDITED"] = "yes"
        graph.add("plain", "added", ["make"])
        scene.use(graph)


def _kill(scene, words):
    while True:
        scene.restore()
        call = scene.dice.choice(list(CALLS))
        process = scene.start(*words)
        trap = scene.trap(process.pid, call, scene.dice.randint(1, CALLS[call]))
        code = process.wait()
        scene.sprung(trap)
        if code == KILLED:
            return


def _facts(scene):
    """What the verbs change, and a runner does not."""
    status = scene.run().status()
    takes = {address: node.take for address, node in status.nodes.items()}
    return status.revision, takes, status.nodes["ask"].status == "passed"
