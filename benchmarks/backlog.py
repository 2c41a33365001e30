"""Run the `backlog` graph over a long list and a short one, and compare the cost of an item."""

import argparse
import subprocess
from pathlib import Path

from measure import PITON, environment, machine, report, scratch, timed

# An agent that takes no time, so that all that is measured is Piton's.
CONFIG = """
agent = "quick"
[agents.quick]
backend = "command"
command = ["sh", "-c", "cat >/dev/null; echo more >> done.txt; echo Done."]
"""


def seconds_per_item(folder: Path, items: int) -> float:
    (folder / ".piton/config.toml").write_text(CONFIG)
    (folder / ".gitignore").write_text("*\n!done.txt\n!BACKLOG.md\n")
    (folder / "BACKLOG.md").write_text("".join(f"- [ ] Item {n}\n" for n in range(items)))
    prepare = (
        "git init -q && git config user.name Bench && git config user.email bench@example.com"
        " && git add . && git commit -qm Start"
    )
    subprocess.run(prepare, shell=True, check=True, cwd=folder, env=environment(folder))
    timed([PITON, "trust"], folder)
    seconds = timed([PITON, "run", "backlog", "-i", "test=true"], folder).seconds
    if (folder / "done.txt").read_text().count("more") != items:
        raise SystemExit(f"not each of {items} items was done exactly once")
    return seconds / items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=500, help="the short list has a tenth")
    items = parser.parse_args().items
    print(machine(), flush=True)
    with scratch() as short, scratch() as long:
        few, many = seconds_per_item(short, items // 10), seconds_per_item(long, items)
    report(f"per item, {items} / {items // 10} ({many:.2f} s, {few:.2f} s)", many / few, 1.1)


if __name__ == "__main__":
    main()
