"""Time large jobs against small ones of the same kind, and print each ratio beside its goal."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import shapes
from measure import PITON, Cost, environment, machine, report, scratch, timed

import piton

PARKED = 3
TURNS = 7
# CPU time is counted in hundredths of a second.
IDLE_SECONDS = 20
ANSWERS = 20
LOOPS = 2000


def parked(folder: Path, nodes: int) -> Cost:
    """Run lanes of nodes up to an approval at their end."""
    shape = shapes.Shape("lanes", [[0] * (nodes // shapes.JOBS)] * shapes.JOBS)
    shape.write_graph(folder)
    with (folder / "graph.yaml").open("a") as graph:
        graph.write("  ask: {needs: [end], approve: Finish?}\n  last: {needs: [ask], run: exit}\n")
    cost = timed([PITON, "run", "graph.yaml", "--run-id", "run"], folder, PARKED)
    shape.check(folder, "piton")
    return cost


def compare(what: str, words: list[str], large: Path, small: Path) -> None:
    turns = [[timed([PITON, *words], f).seconds for f in (large, small)] for _ in range(TURNS)]
    slow, quick = map(statistics.median, zip(*turns, strict=True))
    report(f"{what} ({slow:.2f} s / {quick:.2f} s)", slow / quick, 3)


def one_large_run(nodes: int) -> None:
    with scratch() as small, scratch() as tenth, scratch() as large:
        parked(small, shapes.JOBS)
        base, whole = parked(tenth, nodes // 10).seconds, parked(large, nodes)
        report(
            f"per node, {nodes:,} / {nodes // 10:,} ({whole.seconds:.0f} s, {base:.1f} s)",
            whole.seconds / 10 / base,
            1.3,
        )
        report("its peak memory, MB", whole.megabytes, 500)
        compare("status, it / a small run", ["status"], large, small)
        compare("status --json, it / a small run", ["status", "--json"], large, small)
        timed([PITON, "approve", "ask"], large)
        resumed = timed([PITON, "resume"], large)
        report(
            f"resuming it / running it ({resumed.seconds:.1f} s)",
            resumed.seconds / whole.seconds,
            0.1,
        )
        report("peak memory of that, MB", resumed.megabytes, 500)


def many_runs(runs: int) -> None:
    with scratch() as one, scratch() as many:
        for folder in (one, many):
            shapes.one().write_graph(folder)
            timed([PITON, "run", "graph.yaml", "--run-id", "run"], folder)
        root = many / ".piton/runs"
        for number in range(1, runs):
            shutil.copytree(root / "run", root / f"copy{number}")
        # Runs that are copied in are indexed by the first verb that meets them.
        timed([PITON, "runs"], many)
        compare(f"runs, {runs:,} / 1", ["runs"], many, one)
        compare(f"a new run beside {runs:,} / 1", ["run", "graph.yaml"], many, one)


def a_large_map(items: int) -> None:
    seconds = []
    for count in (items, items // 10):
        with scratch() as folder:
            each = {"for_each": list(range(count)), "run": "echo $ITEM >> trace.txt"}
            write(folder, {"each": each})
            seconds.append(timed([PITON, "run", "graph.json"], folder).seconds)
            if sorted(map(int, (folder / "trace.txt").read_text().split())) != each["for_each"]:
                raise SystemExit(f"not each of {count} items ran exactly once")
    report(
        f"per item, {items:,} / {items // 10:,} ({seconds[0]:.1f} s, {seconds[1]:.1f} s)",
        seconds[0] / 10 / seconds[1],
        1.3,
    )


def many_loops() -> None:
    """A chain of loops, each of which sends its work back once."""
    seconds = []
    for count in (LOOPS, LOOPS // 10):
        nodes: dict[str, object] = {"test0": "exit"}
        for n in range(1, count + 1):
            nodes[f"work{n}"] = {"needs": [f"test{n - 1}"], "run": "echo >> trace.txt"}
            again = {"run": ["test", "${{ round }}", "=", "2"], "back": {"to": f"work{n}"}}
            nodes[f"test{n}"] = {"needs": [f"work{n}"], **again}
        with scratch() as folder:
            write(folder, nodes)
            seconds.append(timed([PITON, "run", "graph.json"], folder).seconds)
            if (folder / "trace.txt").stat().st_size != 2 * count:
                raise SystemExit(f"not each of {count} loops had two rounds")
    what = f"per loop, {LOOPS:,} / {LOOPS // 10:,} ({seconds[0]:.1f} s, {seconds[1]:.1f} s)"
    report(what, seconds[0] / 10 / seconds[1], 1.1)


def a_large_output() -> None:
    """A map whose 200 items each read one field of an output of 10 MB, or of 10 bytes."""
    seconds = []
    for size in (10_000_000, 10):
        with scratch() as folder:
            (folder / "data.json").write_text(json.dumps({"name": "x", "rows": [1] * (size // 2)}))
            each = {"for_each": list(range(200)), "run": ["true", "${{ nodes.data.output.name }}"]}
            write(
                folder,
                {"data": 'cp data.json "$PITON_OUTPUT"', "each": {"needs": ["data"], **each}},
            )
            seconds.append(timed([PITON, "run", "graph.json"], folder).seconds)
    print(
        f"a map that reads an output of 10 MB: {seconds[0]:.2f} s; of 10 bytes: {seconds[1]:.2f} s"
    )


def idling() -> None:
    """One node runs and one approval is open, for as long as it is watched."""
    nodes = {"busy": "echo $PPID > pipe; cat hold", "ask": {"approve": "Go on?"}}
    with live(nodes) as (folder, runner):
        both = [psutil.Process(runner.pid), psutil.Process(int((folder / "pipe").read_text()))]
        time.sleep(1)
        before = [sum(process.cpu_times()[:2]) for process in both]
        time.sleep(IDLE_SECONDS)
        for who, process, was in zip(("runner", "keeper"), both, before, strict=True):
            used = sum(process.cpu_times()[:2]) - was
            report(f"an idle {who}, % of a core", round(used / IDLE_SECONDS * 100, 2), 0.1)
        (folder / "hold").write_text("")
        piton.Project(folder).find().approve("ask")


def reacting() -> None:
    """From the call that approves until the node behind the approval is at work."""
    nodes: dict[str, object] = {"n0": "echo > pipe"}
    for number in range(1, ANSWERS + 1):
        nodes[f"ask{number}"] = {"needs": [f"n{number - 1}"], "approve": "Go on?"}
        nodes[f"n{number}"] = {"needs": [f"ask{number}"], "run": "echo > pipe"}
    delays = []
    with live(nodes) as (folder, _):
        (folder / "pipe").read_text()
        run = piton.Project(folder).find()
        for number in range(1, ANSWERS + 1):
            while run.node(f"ask{number}").status != "waiting":
                time.sleep(0.05)
            began = time.perf_counter()
            run.approve(f"ask{number}")
            (folder / "pipe").read_text()
            delays.append((time.perf_counter() - began) * 1000)
    report(f"from a verb to its node, ms (worst {max(delays):.0f})", statistics.median(delays), 100)


@contextmanager
def live(nodes: dict[str, object]) -> Iterator[tuple[Path, subprocess.Popen[bytes]]]:
    """A runner that stays up until its run is complete, with two named pipes for its nodes."""
    with scratch() as folder:
        write(folder, nodes)
        for name in ("pipe", "hold"):
            os.mkfifo(folder / name)
        command = [PITON, "run", "graph.json", "--wait"]
        runner = subprocess.Popen(
            command, cwd=folder, env=environment(folder), stdout=subprocess.DEVNULL
        )
        try:
            yield folder, runner
            if runner.wait(60):
                raise SystemExit(f"{command} exited {runner.returncode}")
        finally:
            runner.terminate()


def write(folder: Path, nodes: dict[str, object]) -> None:
    (folder / "graph.json").write_text(json.dumps({"jobs": shapes.JOBS, "nodes": nodes}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000, help="a tenth as many runs and items")
    nodes = parser.parse_args().nodes
    print(machine(), flush=True)
    one_large_run(nodes)
    many_runs(nodes // 10)
    a_large_map(nodes // 10)
    many_loops()
    a_large_output()
    idling()
    reacting()


if __name__ == "__main__":
    main()
