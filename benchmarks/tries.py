"""Compare the pass rate and cost of one try, `best_of: 3` and escalation with the arithmetic.

This measures Piton and no model. The agents are a script, with a set success rate and price. A task
holds one throw of a die for each try, and there is a task for every combination of throws. So
nothing is sampled, and the figures must agree exactly.
"""

import argparse
import itertools
import json
import math
import sys
from pathlib import Path

from measure import PITON, scratch, timed

import piton

WEAK_USD, STRONG_USD = 1, 5
# Each claims success. Only the check can tell whether its work is right.
AGENT = """cat > /dev/null
throw=$(echo "$ITEM" | cut -d- -f "${PITON_CANDIDATE:-$PITON_ATTEMPT}")
if [ "$throw" -lt "$1" ]; then echo right; else echo wrong; fi > "task-$ITEM"
echo "{\\"cost_usd\\": $2}" > "$PITON_AGENT_REPORT"
echo Done.
"""
CONFIG = """agent = "weak"
tiers = {{low = {{agent = "weak"}}, high = {{agent = "strong"}}}}
agents.weak = {{backend = "command", command = ["sh", "agent.sh", "{}", "{}"]}}
agents.strong = {{backend = "command", command = ["sh", "agent.sh", "{}", "{}"]}}
"""


def measured(folder: Path, sides: int, tries: int, fields: dict) -> tuple[int, float, float]:
    """How many tasks there are, the share whose right answer was merged, and the cost of each."""
    throws = itertools.product(map(str, range(sides)), repeat=tries)
    tasks = ["-".join(one) for one in throws]
    node = {
        "agent": "Do the task.",
        "for_each": tasks,
        "writes": ["task-${{ item }}"],
        "check": 'grep -qx right "task-$ITEM"',
        "optional": True,
    }
    graph = {"jobs": 4, "isolation": "node", "nodes": {"work": node | fields}}
    (folder / "graph.json").write_text(json.dumps(graph))
    (folder / "agent.sh").write_text(AGENT)
    (folder / ".gitignore").write_text("output.txt\nhome/\n")
    config = CONFIG.format(sides // 2, WEAK_USD, sides - 1, STRONG_USD)
    (folder / ".piton/config.toml").write_text(config)
    timed([PITON, "run", "graph.json"], folder)

    status = piton.Project(folder).find("last").status()
    merged = {path.name: path.read_text() for path in folder.glob("task-*")}
    passed = [task for task in tasks if status.nodes[f"work[{task}]"].status == "passed"]
    if merged != {f"task-{task}": "right\n" for task in passed}:
        sys.exit("The files that were merged are not those of the tasks that passed.")
    return len(tasks), len(passed) / len(tasks), status.cost_usd / len(tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, default=5, choices=range(3, 9), help="of the die")
    sides = parser.parse_args().sides
    weak, strong = sides // 2 / sides, (sides - 1) / sides
    miss = 1 - weak
    # Its tries and fields, then its pass rate and cost by arithmetic.
    ways = {
        "One try, weak": (1, {}, weak, WEAK_USD),
        "One try, strong": (1, {"tier": "high"}, strong, STRONG_USD),
        "best_of: 3, weak": (3, {"best_of": 3}, 1 - miss**3, 3 * WEAK_USD),
        "tier: [low, low, high]": (
            3,
            {"tier": ["low", "low", "high"], "attempts": 3},
            1 - miss**2 * (1 - strong),
            WEAK_USD + miss * WEAK_USD + miss**2 * STRONG_USD,
        ),
    }
    print("This measures Piton and no model. The agents are scripted:")
    print(f"weak passes {weak:.0%} for ${WEAK_USD}, strong passes {strong:.0%} for ${STRONG_USD}.")
    print(f"{'':24}{'tasks':>6}{'passed':>9}{'expected':>10}{'$ a task':>10}{'expected':>10}")
    agree = True
    for name, (tries, fields, rate, usd) in ways.items():
        with scratch() as folder:
            tasks, passed, cost = measured(folder, sides, tries, fields)
        print(f"{name:24}{tasks:6}{passed:9.1%}{rate:10.1%}{cost:10.2f}{usd:10.2f}", flush=True)
        agree &= math.isclose(passed, rate) and math.isclose(cost, usd)
    sys.exit(0 if agree else "The figures do not agree with the arithmetic.")


if __name__ == "__main__":
    main()
