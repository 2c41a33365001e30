"""`make simulate`: play many schedules, on every core. A failure names its seed."""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

from simulation.schedule import explore


def play(seed):
    # In memory where the system offers it: what is simulated is a crash, not the disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as path:
        return explore(seed, Path(path, "run"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    began, played, seeds = time.monotonic(), 0, itertools.count(options.seed)
    with multiprocessing.Pool(options.jobs) as pool:
        while played < options.schedules:
            played += sum(pool.map(play, itertools.islice(seeds, 20), chunksize=1))
    graphs, seconds = next(seeds) - options.seed, time.monotonic() - began
    print(f"{played:,} schedules of {graphs:,} graphs kept every invariant, in {seconds:.0f}s")


if __name__ == "__main__":
    main()
