"""Time the same graphs through Piton and its peers, taking turns, and print the ratios.

The first use installs the peers, which needs pip, Node and npm: see peers.py.
"""

import argparse
import random
import statistics
from collections import defaultdict

import peers
import shapes
from measure import machine, report, scratch, timed

Times = dict[tuple[str, str], list[float]]

# Piton's time over the peer's, at most.
GOALS = {
    "one": {"omc": 0.25, "skill-dag": 1.25},
    "chain": {"skill-dag": 0.7, "ninja": 2.0, "doit": 1.0},
    "checked": {"ninja": 3.0, "ninja-two-steps": 3.0},
    "fan": {"skill-dag": 0.7, "ninja": 2.0, "doit": 1.0},
}


def measure(graphs: list[shapes.Shape], runners: list[str], rounds: int) -> Times:
    times: Times = defaultdict(list)
    shuffle = random.Random(0)
    # The first, unrecorded turn fills the caches. The short graph is noisy, so it gets more turns.
    turns = [shapes.one()]
    turns += [s for _ in range(rounds) for s in graphs for _ in range(3 if s.name == "one" else 1)]
    for turn, shape in enumerate(turns):
        for runner in shuffle.sample(runners, len(runners)):
            with scratch() as folder:
                if command := peers.RUNNERS[runner](shape, folder):
                    seconds = timed(command, folder).seconds
                    shape.check(folder, runner)
                    if turn:
                        times[shape.name, runner].append(seconds)
    return times


def show(graphs: list[shapes.Shape], runners: list[str], times: Times) -> None:
    median = {key: statistics.median(seconds) for key, seconds in times.items()}
    print("\n| Graph | Runner | Median s | Range s | Piton / runner |\n|---|---|---|---|---|")
    for shape in graphs:
        ours = median.get((shape.name, "piton"))
        for runner in runners:
            if runner == "ninja-two-steps" and not shape.checked:
                continue
            row = "cannot express it | |"
            if seconds := times.get((shape.name, runner)):
                theirs = median[shape.name, runner]
                ratio = f"{ours / theirs:.2f}" if ours else ""
                row = f"{theirs:.3f} | {min(seconds):.3f} to {max(seconds):.3f} | {ratio}"
            print(f"| {shape.name} | {runner} | {row} |")
    print()
    for name, goals in GOALS.items():
        for runner, goal in goals.items():
            if (name, "piton") in median and (name, runner) in median:
                report(
                    f"{name}: piton / {runner}", median[name, "piton"] / median[name, runner], goal
                )
    if ("uneven", "piton") in median and ("one", "piton") in median:
        after_start_up = median["uneven", "piton"] - median["one", "piton"]
        report(
            "uneven: piton less start-up / best schedule",
            after_start_up / shapes.uneven().best,
            1.1,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000, help="of the chain and the fan-out")
    parser.add_argument("--checked-nodes", type=int, default=200, help="of the chain with checks")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runners", nargs="+", choices=peers.RUNNERS, default=[*peers.RUNNERS])
    parser.add_argument("--shapes", nargs="+", choices=[*GOALS, "uneven"])
    args = parser.parse_args()
    graphs = [shapes.one(), shapes.chain(args.nodes), shapes.checked(args.checked_nodes)]
    graphs += [shapes.fan(args.nodes), shapes.uneven()]
    graphs = [shape for shape in graphs if not args.shapes or shape.name in args.shapes]
    if args.runners != ["piton"]:
        print(peers.install())
    print(f"{machine()}; {args.nodes} nodes, {shapes.JOBS} jobs, {args.rounds} rounds", flush=True)
    show(graphs, args.runners, measure(graphs, args.runners, args.rounds))


if __name__ == "__main__":
    main()
