"""The prompts that a test's runs sent, compared with a file in tests/library/prompts/.

Read those files to see what a model is told. `REWRITE=1 pytest tests/library` refreshes them.
"""

import json
import os
import re
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "library/prompts"
# Read now, because some fixtures empty the environment.
REWRITE = bool(os.environ.get("REWRITE"))
# What differs from one run to the next.
VARYING = {
    r"data-[0-9a-f]{16}": "data",
    r"content/[0-9a-f]{64}": "content/DIGEST",
    r"session-\d{8}-\d{6}-\w+": "SESSION",
    r"(?m)(^- .* Blind spot: .*\n)+": "- LENSES\n",
    r"logs/\d+\.": "logs/N.",
    r"\b[0-9a-f]{40}\b": "COMMIT",
    r"(?m)^index [0-9a-zA-Z.]+": "index BLOB..BLOB",
    r"(?m)^[0-9a-f]{7} ": "COMMIT ",
}


def compare_prompts(project, name, only=".*"):
    """`only` is a regular expression for the addresses of the nodes to include."""
    prompts = {}
    for run in sorted(project.path.glob(".piton/runs/*/attempts")):
        for launch in sorted(run.iterdir(), key=lambda path: int(path.name)):
            if (launch / "prompt.md").exists():
                address = json.loads((launch / "order.json").read_text())["address"]
                text = (launch / "prompt.md").read_text()
                text = re.sub(rf"\b{re.escape(run.parent.name)}\b", "RUN", text)
                prompts.setdefault(address, []).append(text)
    page = "\n".join(
        f"{'=' * 20} {address}{f', time {number}' if number > 1 else ''} {'=' * 20}\n\n{text}"
        for address, texts in _one_of_each_map(prompts).items()
        if re.fullmatch(only, address)
        for number, text in enumerate(texts, 1)
    )
    page = page.replace(str(project.path), "/project").replace(str(project.home), "/home")
    for pattern, replacement in VARYING.items():
        page = re.sub(pattern, replacement, page)
    assert page, "no prompt was sent"
    file = FOLDER / f"{name}.txt"
    if REWRITE:
        file.write_text(page)
    assert page == file.read_text(), "If the change is meant, run this test with REWRITE=1."


def _one_of_each_map(prompts):
    """Nodes in the order of their names, since those that run side by side start in any order."""
    first = {}
    for address in sorted(prompts):
        first.setdefault(re.sub(r"\[.*?\]", "", address), address)
    return {address: prompts[address] for address in first.values()}
