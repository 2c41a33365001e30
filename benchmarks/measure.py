"""Time whole processes, each in a scratch folder with an environment built from nothing."""

import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

# Holds the peers and the scratch folders. It must be on a real disk: in memory, a sync is free.
TOOLS = Path(os.environ.get("BENCHMARK_FOLDER") or Path(__file__).resolve().parents[1] / ".tools")
PITON = str(Path(sys.executable).parent / "piton")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty git repository, which is removed afterwards."""
    TOOLS.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=TOOLS))
    (folder / "home").mkdir()
    # So that no tool takes the checkout around it for the project.
    subprocess.run(["git", "init", "-q"], cwd=folder, env=environment(folder), check=True)
    (folder / ".piton").mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def environment(folder: Path) -> dict[str, str]:
    return {"PATH": os.defpath, "HOME": str(folder / "home"), "LANG": "C.UTF-8"}


def timed(command: list[str], folder: Path, code: int = 0) -> Cost:
    """Run a command to its end, and stop everything unless it exits with `code`."""
    log = folder / "output.txt"
    with log.open("wb") as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(folder),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != code:
        raise SystemExit(f"{command} exited {process.returncode}:\n{log.read_text()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def machine() -> str:
    """The facts without which the figures mean little."""
    syncs = []
    with scratch() as folder, (folder / "probe").open("wb", buffering=0) as file:
        for _ in range(100):
            file.write(bytes(4096))
            began = time.perf_counter()
            os.fsync(file.fileno())
            syncs.append(time.perf_counter() - began)
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}, "
        f"fsync {statistics.median(syncs) * 1000:.2f} ms"
    )


def report(what: str, value: float, goal: float) -> None:
    print(f"{what:<58} {value:>8.2f}   goal {goal:<5g} {'met' if value <= goal else 'MISSED'}")
