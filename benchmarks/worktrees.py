"""Time a node that writes a file, in place and in a worktree, beside plain git commands.

It needs only git.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sysconfig
import time
from collections import defaultdict
from pathlib import Path

from measure import PITON, environment, machine, report, scratch, timed


def git(folder: Path, *args: str) -> str:
    who = ("-c", "user.name=Piton", "-c", "user.email=piton@localhost")
    command = ["git", *who, *args]
    return subprocess.check_output(command, cwd=folder, env=environment(folder), text=True)


def fill(folder: Path, source: Path) -> int:
    """Commit a copy of real files, packed as a clone would have them."""
    left_out = shutil.ignore_patterns(".git", "__pycache__", "site-packages", "*.so", "*.a")
    shutil.copytree(source, folder / "code", ignore=left_out, symlinks=True)
    (folder / ".gitignore").write_text("/*\n!/.gitignore\n!/code\n!/written\n")
    # Git reads every file again that is as new as the index, and users' files rarely are.
    time.sleep(1.1)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    git(folder, "gc", "-q")
    return len(git(folder, "ls-files").splitlines())


def chain(folder: Path, isolation: str, length: int) -> float:
    """Seconds for a run of writers, one after another, each of which adds a file."""
    nodes = {
        f"n{n}": {
            "run": f"mkdir -p written && echo {n} > written/{n}",
            "writes": ["written/**"],
            "needs": [f"n{n - 1}"] if n else [],
        }
        for n in range(length)
    }
    (folder / "graph.json").write_text(json.dumps({"isolation": isolation, "nodes": nodes}))
    seconds = timed([PITON, "run", "graph.json", "--fresh"], folder).seconds
    if len(list((folder / "written").iterdir())) != length:
        raise SystemExit("not every node's file arrived")
    shutil.rmtree(folder / "written")
    return seconds


def status_and_diff(folder: Path) -> float:
    """Seconds for the two commands with which a person would look at one changed file."""
    ignores = folder / ".gitignore"
    before = ignores.read_text()
    ignores.write_text(f"{before}# changed\n")
    seconds = sum(timed(["git", verb], folder).seconds for verb in ("status", "diff"))
    ignores.write_text(before)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stdlib = Path(sysconfig.get_path("stdlib"))
    parser.add_argument("--source", type=Path, default=stdlib, help="default: Python's library")
    parser.add_argument("--nodes", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    times: dict[str, list[float]] = defaultdict(list)
    with scratch() as folder:
        print(f"{machine()}; {fill(folder, args.source):,} files, {args.rounds} rounds", flush=True)
        for _ in range(args.rounds):
            for _ in range(3):
                times["git status and git diff"].append(status_and_diff(folder))
                add = ["git", "worktree", "add", "--detach", "plain"]
                times["git worktree add"].append(timed(add, folder).seconds)
                remove = ["git", "worktree", "remove", "plain"]
                times["git worktree remove"].append(timed(remove, folder).seconds)
            for isolation in ("node", "none"):
                # Less a run of one node, which takes Piton's start-up out of the figure.
                more = chain(folder, isolation, args.nodes + 1) - chain(folder, isolation, 1)
                times[f"a writer, isolation: {isolation}"].append(more / args.nodes)

    print("\n| Each | Median s | Range s |\n|---|---|---|")
    for name, each in times.items():
        print(f"| {name} | {statistics.median(each):.3f} | {min(each):.3f} to {max(each):.3f} |")
    looking, adding, _, isolated, shared = map(statistics.median, times.values())
    print()
    report("a writer in place / git status and git diff", shared / looking, 3)
    report("an isolated writer / git worktree add", isolated / adding, 1)


if __name__ == "__main__":
    main()
