"""The write-ahead log, cut at many lengths: the run goes on whole, or is refused as damaged."""

import json
import os

from campaign.graphs import random_graph
from campaign.kills import kill_at_work
from campaign.scene import DAMAGED, KILLED, RUN

MOST_CUTS = 20
FRAME = 4096 + 24


def trial(scene, _, wanted):
    dice, log = scene.dice, scene.folder / "journal.db-wal"
    scene.use(random_graph(dice, more=0))
    if not _leave_a_log(scene):
        scene.judge()
        return
    scene.save()
    size = log.stat().st_size
    for _ in range(min(wanted, MOST_CUTS)):
        scene.restore()
        # Only a cut after the last start can go unseen, so most cuts are near the end.
        reach = dice.choice((size, 12 * FRAME, 3 * FRAME))
        os.truncate(log, max(size - dice.randint(1, reach), 0))
        if dice.random() < 0.5:
            (scene.folder / "journal.db-shm").unlink()
        scene.counts["faults"] += 1
        _go_on(scene, log)


def _leave_a_log(scene):
    """Kill a runner at work. False if the run was over first."""
    while True:
        runner = kill_at_work(scene)
        if runner.wait() == KILLED and (scene.folder / "journal.db-wal").exists():
            return True
        if not scene.answer(runner):
            return False


def _go_on(scene, log):
    files = (scene.ledger, scene.folder / "journal.db", log)
    before = [path.read_bytes() for path in files]
    scene.losses = 0
    runner = scene.start()
    if runner.wait() != DAMAGED:
        scene.counts["went on whole"] += 1
        scene.finish() if scene.answer(runner) else scene.judge()
        return
    assert [path.read_bytes() for path in files] == before, "a damaged run was run or changed"
    scene.counts["refused as damaged"] += 1
    salvage = scene.start("audit", RUN, "--salvage", "--json")
    if salvage.wait() == 0:
        scene.counts["salvaged"] += 1
        scene.losses = 1
        scene.finish(json.loads(salvage.said())["run"])
    else:
        # Only the loss of the run's first event leaves nothing to salvage.
        scene.call("status", RUN, expect=DAMAGED)
