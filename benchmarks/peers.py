"""Install the other runners, and write a shape in the form that each one takes.

`compare.py` installs them on first use, with pip and npm, in .tools/peers (or in
$BENCHMARK_FOLDER/peers). `python benchmarks/peers.py` does only that. Delete the folder to upgrade.

Each function prepares a folder and returns the command to time, or None if the runner cannot
express the shape.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from measure import PITON, TOOLS, timed
from shapes import JOBS, Shape

HOME = TOOLS / "peers"
PYTHON = str(HOME / "bin" / "python")
PYTHON_PACKAGES = ("ninja", "doit", "skill-dag", "langgraph", "langgraph-checkpoint-sqlite", "dbos")
NPM_PACKAGE = "oh-my-claude-sisyphus"
OMC = HOME / "node_modules" / NPM_PACKAGE
DRIVERS = Path(__file__).resolve().parent / "drivers"


def install() -> str:
    """Install what is missing, and return the versions."""
    versions = HOME / "versions.txt"
    if not versions.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "-q", *PYTHON_PACKAGES], check=True)
        # Its install script would edit the user's agent settings.
        npm = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(HOME), NPM_PACKAGE]
        subprocess.run(npm, check=True)
        frozen = subprocess.check_output([PYTHON, "-m", "pip", "freeze"], text=True).split()
        found = [line for line in frozen if line.partition("==")[0] in PYTHON_PACKAGES]
        found.append(f"{NPM_PACKAGE}@{json.loads((OMC / 'package.json').read_text())['version']}")
        versions.write_text(", ".join(found))
    return versions.read_text()


def piton(shape: Shape, folder: Path) -> list[str]:
    shape.write_graph(folder)
    return [PITON, "run", "graph.yaml"]


def ninja(shape: Shape, folder: Path) -> list[str]:
    commands = shape.joined
    lines = ["rule sh", "  command = $line"]
    for name, needs in shape.needs.items():
        lines += [f"build {name}: sh {' '.join(needs)}", f"  line = {commands[name]}"]
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
    return [str(HOME / "bin" / "ninja"), "-j", str(JOBS)]


def ninja_two_steps(shape: Shape, folder: Path) -> list[str] | None:
    """A check as a build step of its own, so that ninja starts as many shells as Piton."""
    if not shape.checked:
        return None
    commands, checks = shape.commands, shape.checks
    lines = ["rule sh", "  command = $line"]
    for name, needs in shape.needs.items():
        lines += [f"build {name}_work: sh {' '.join(needs)}", f"  line = {commands[name]}"]
        lines += [f"build {name}: sh {name}_work", f"  line = {checks[name]}"]
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
    return [str(HOME / "bin" / "ninja"), "-j", str(JOBS)]


def doit(shape: Shape, folder: Path) -> list[str]:
    _describe(shape, folder)
    flags = ["--dir", ".", "--db-file", "doit.db", "-n", str(JOBS), "-P", "thread"]
    return [PYTHON, "-m", "doit", "-f", str(DRIVERS / "with_doit.py"), *flags]


def skill_dag(shape: Shape, folder: Path) -> list[str]:
    _describe(shape, folder)
    timed([PYTHON, str(DRIVERS / "define_skill_dag.py")], folder)
    return [str(HOME / "bin" / "skillflow"), "run", "--jobs", str(JOBS)]


def langgraph(shape: Shape, folder: Path) -> list[str]:
    _describe(shape, folder)
    return [PYTHON, str(DRIVERS / "with_langgraph.py")]


def dbos(shape: Shape, folder: Path) -> list[str]:
    _describe(shape, folder)
    return [PYTHON, str(DRIVERS / "with_dbos.py")]


def omc(shape: Shape, folder: Path) -> list[str] | None:
    lanes, commands = shape.lanes, shape.joined
    if len(lanes) > 64 or len(commands) > 1000:
        return None
    fixed = {"timeout_ms": 60_000, "max_attempts": 1}
    nodes: list[dict[str, object]] = [
        {"id": name, "kind": "command", "title": name, "command": command, **fixed}
        | {"effect_policy": {"policy": "side_effect_free"}}
        for name, command in commands.items()
    ]
    pairs = [pair for lane in lanes for pair in pairwise(lane)]
    edges: list[dict[str, str]] = []
    if len(lanes) > 1:
        branches = [lane[0] for lane in lanes]
        join = {"fan_out_node_id": "start", "input_branch_ids": branches}
        nodes.append({"id": "join", "kind": "join", "title": "join", **join})
        pairs += [*((lane[-1], "join") for lane in lanes), ("join", "end")]
        edges = [
            {"kind": "fan_out", "from": "start", "to": to, "branch_id": to, "owner_join_id": "join"}
            for to in branches
        ]
    edges += [{"kind": "fixed", "from": before, "to": after} for before, after in pairs]
    names = list(commands)
    descriptor = {
        "descriptor_version": 1,
        "run_id": "bench",
        "revision_id": "1",
        "goal": shape.name,
        "nodes": nodes,
        "edges": [edge | {"id": f"e{index}"} for index, edge in enumerate(edges)],
        "entry_node_ids": names[:1],
        "concurrency_limit": JOBS,
        "terminal_verification_node_id": names[-1],
    }
    (folder / "graph.json").write_text(json.dumps(descriptor))
    program = os.path.realpath(HOME / "node_modules" / ".bin" / "omc")
    return [shutil.which("node") or "node", program, "graph", "run", "graph.json"]


def _describe(shape: Shape, folder: Path) -> None:
    facts = {"jobs": JOBS, "commands": shape.joined, "needs": shape.needs, "lanes": shape.lanes}
    (folder / "shape.json").write_text(json.dumps(facts))


RUNNERS: dict[str, Callable[[Shape, Path], list[str] | None]] = {
    "piton": piton,
    "ninja": ninja,
    "ninja-two-steps": ninja_two_steps,
    "doit": doit,
    "skill-dag": skill_dag,
    "langgraph": langgraph,
    "dbos": dbos,
    "omc": omc,
}

if __name__ == "__main__":
    print(install())
