"""Time one-second nodes on two Temporal workers, against the time that their slots allow."""

import argparse
import json
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from measure import PITON, TOOLS, environment, machine, scratch, timed

WORKERS = 2
GOAL = 0.8


@contextmanager
def running(command: list[str], folder: Path, ready: str, **env: str) -> Iterator[None]:
    folder.mkdir()
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(folder) | env,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while ready not in log.read_text():
            if process.poll() is not None:
                raise SystemExit(f"{command} exited:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        process.terminate()
        process.wait()


def server_command(port: int, *, in_memory: bool) -> list[str]:
    program = shutil.which("temporal", path=TOOLS / "temporal/bin") or shutil.which("temporal")
    if not program:
        raise SystemExit("This needs the `temporal` program. See docs/guide/workers.md.")
    return [
        *(program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)),
        *(() if in_memory else ("--db-filename", "temporal.db")),
        *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
    ]


def measure(nodes: int, slots: int, jobs: int, *, snapshot: bool, in_memory: bool) -> float:
    """Seconds for the whole of `piton run`, with the server and the workers already up."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with scratch() as folder, scratch() as pool, ExitStack() as stack:
        quiet = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        server = server_command(port, in_memory=in_memory)
        stack.enter_context(running(server, pool / "server", "Server:", **quiet))
        address = f"127.0.0.1:{port}"
        worker = [PITON, "worker", "--queue", "pool", "--slots", str(slots // WORKERS)]
        for number in range(WORKERS):
            place = pool / f"worker{number}"
            stack.enter_context(running(worker, place, "[ready]", TEMPORAL_ADDRESS=address))
        store = f"store = {json.dumps(str(pool / 'store'))}\n" if snapshot else ""
        config = f'{store}[executors.temporal]\naddress = "{address}"\n'
        (folder / ".piton/config.toml").write_text(config)
        (folder / ".gitignore").write_text("output.txt\nhome\n")
        graph = {"jobs": jobs, "nodes": {f"n{number}": "sleep 1" for number in range(nodes)}}
        (folder / "graph.json").write_text(json.dumps(graph))
        return timed([PITON, "run", "graph.json", "--queue", "pool", "--quiet"], folder).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--slots", type=int, nargs="+", default=[4, 8, 16], help="in all")
    parser.add_argument("--jobs-per-slot", type=int, default=2, help="1 leaves the queue empty")
    parser.add_argument("--snapshot", action="store_true", help="give each node the workspace")
    parser.add_argument("--in-memory", action="store_true", help="give the server no database file")
    options = parser.parse_args()
    print(machine())
    print("\n| Slots | Jobs | Seconds | Ideal | Share of ideal | Goal |\n|---|---|---|---|---|---|")
    for slots in options.slots:
        jobs, ideal = slots * options.jobs_per_slot, options.nodes / slots
        seconds = measure(
            options.nodes, slots, jobs, snapshot=options.snapshot, in_memory=options.in_memory
        )
        share = ideal / seconds
        verdict = "met" if share >= GOAL else "missed"
        row = f"| {slots} | {jobs} | {seconds:.1f} | {ideal:.1f} | {share:.0%} | {verdict} |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
