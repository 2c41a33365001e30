"""Time a graph of cached nodes in which nothing has changed, beside doit and go-task."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from measure import PITON, TOOLS, machine, report, scratch, timed

PEERS = TOOLS / "cache-peers"
# A node's name -> the folder that it reads, its command and the file that it makes.
Work = dict[str, tuple[str, str, str]]

DODO = """
import glob, json

def task_node():
    for name, (source, command, target) in json.load(open("work.json")).items():
        files = glob.glob(source + "/*.txt")
        yield {"basename": name, "actions": [command], "file_dep": files, "targets": [target]}
"""


def install() -> str:
    """Install what is missing, and return the versions."""
    if not (PEERS / "bin" / "doit").exists():
        where = ["-p", str(PEERS), "--override-channels", "-c", "conda-forge"]
        subprocess.run(["micromamba", "create", "-qy", *where, "go-task"], check=True)
        # doit gets the same Python as Piton.
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([PEERS / "bin" / "pip", "install", "-q", "doit"], check=True)
    asked = ([PEERS / "bin" / name, "--version"] for name in ("doit", "task"))
    doit, task = (subprocess.check_output(one, text=True).split("\n")[0] for one in asked)
    return f"doit {doit}, go-task {task}"


def piton(work: Work, folder: Path) -> list[str]:
    nodes = {
        name: {"run": command, "reads": [f"{source}/*.txt"], "produces": [target], "cache": True}
        for name, (source, command, target) in work.items()
    }
    lines = (f"  {name}: {json.dumps(node)}\n" for name, node in nodes.items())
    (folder / "graph.yaml").write_text("nodes:\n" + "".join(lines))
    return [PITON, "run", "graph.yaml"]


def doit(work: Work, folder: Path) -> list[str]:
    (folder / "work.json").write_text(json.dumps(work))
    (folder / "dodo.py").write_text(DODO)
    return [str(PEERS / "bin" / "doit")]


def go_task(work: Work, folder: Path) -> list[str]:
    tasks: dict[str, object] = {
        name: {"cmds": [command], "sources": [f"{source}/*.txt"], "generates": [target]}
        for name, (source, command, target) in work.items()
    }
    tasks["default"] = {"deps": [*work]}
    (folder / "Taskfile.yml").write_text(json.dumps({"version": "3", "tasks": tasks}))
    return [str(PEERS / "bin" / "task")]


RUNNERS = {"piton": piton, "doit": doit, "go-task": go_task}


def write_sources(folder: Path, nodes: int, files: int) -> Work:
    (folder / ".gitignore").write_text("/out\n/home\n/output.txt\n/ran.txt\n")
    (folder / "out").mkdir()
    for number in range(files):
        path = folder / f"src/n{number % nodes}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"line {number}\n" * 400)
    return {
        f"n{n}": (f"src/n{n}", f"cat src/n{n}/*.txt > out/n{n}; echo >> ran.txt", f"out/n{n}")
        for n in range(nodes)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    print(f"{install()}\n{machine()}; {args.nodes} nodes, {args.files} files", flush=True)
    times: dict[str, list[float]] = {name: [] for name in RUNNERS}
    with ExitStack() as stack:
        runs = {}
        for name, prepare in RUNNERS.items():
            folder = stack.enter_context(scratch())
            runs[name] = (prepare(write_sources(folder, args.nodes, args.files), folder), folder)
            timed(*runs[name])
        # Piton reads a file again until it is three seconds old. The first turn is not recorded.
        time.sleep(3)
        for _ in range(args.rounds + 1):
            for name, run in runs.items():
                times[name].append(timed(*run).seconds)
        for name, (_, folder) in runs.items():
            if (ran := len((folder / "ran.txt").read_text())) != args.nodes:
                raise SystemExit(f"{name} ran {ran} commands, not {args.nodes}.")
    median = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    print("\n| Runner | Median s | Range s | Piton / runner |\n|---|---|---|---|")
    for name, (_, *seconds) in times.items():
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
        print(f"| {name} | {median[name]:.3f} | {spread} | {median['piton'] / median[name]:.2f} |")
    print()
    report("nothing changed: piton / doit", median["piton"] / median["doit"], 1.0)


if __name__ == "__main__":
    main()
