"""`make campaign`: do real harm to real runs, and judge each. It needs Linux and strace."""

import argparse
import itertools
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from campaign import agent_work, cuts, disks, kills, verbs
from campaign.scene import Scene

# Fault -> the trial that causes it, and how many times a whole campaign does.
FAULTS = {
    "runner": (kills.trial, 400),
    "keeper": (kills.trial, 300),
    "both": (kills.trial, 300),
    "machine": (kills.trial, 100),
    "approve": (verbs.trial, 20),
    "retry": (verbs.trial, 20),
    "amend": (verbs.trial, 20),
    "full": (disks.full, 60),
    "read-only": (disks.read_only, 8),
    "cut": (cuts.trial, 100),
    "best-of": (agent_work.best_of, 120),
    "planned": (agent_work.planned, 60),
    "backlog": (agent_work.backlog, 60),
}


def play(fault, seed, wanted):
    """One trial, of at most `wanted` faults. If it fails, its folder is kept."""
    scratch = Path(tempfile.mkdtemp(prefix="piton-campaign-")).resolve()
    scene = Scene(scratch, random.Random(f"{fault} {seed}"))
    try:
        FAULTS[fault][0](scene, fault, wanted)
    except Exception:
        print(f"FAILED: {fault} --seed {seed}, kept in {scratch}\n{traceback.format_exc()}")
        scene.counts.update(("FAILED", "faults"))
    finally:
        scene.project.close()
    if not scene.counts["FAILED"]:
        shutil.rmtree(scratch)
    return scene.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=f"of {', '.join(FAULTS)}")
    parser.add_argument("--count", type=int, help="how many of each fault")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    if unknown := set(options.faults) - FAULTS.keys():
        parser.error(f"there is no fault {', '.join(sorted(unknown))}")
    if not shutil.which("strace"):
        parser.error("install strace, which kills a process at a chosen system call")
    disks.enter_namespace()
    failed = 0
    for fault in options.faults or FAULTS:
        began, counts, seeds = time.monotonic(), Counter(), itertools.count(options.seed)
        wanted = options.count or FAULTS[fault][1]
        while counts["faults"] < wanted:
            counts += play(fault, next(seeds), wanted - counts["faults"])
        failed += counts["FAILED"]
        facts = ", ".join(f"{what}: {count:,}" for what, count in counts.items())
        print(f"{fault:<10} {facts} ({time.monotonic() - began:.0f}s)", flush=True)
    sys.exit(f"{failed} trials failed" if failed else 0)


if __name__ == "__main__":
    main()
