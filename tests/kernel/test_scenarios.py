"""Each file in scenarios/ shows one rule of the kernel. `REWRITE=1 pytest tests/kernel` refreshes
the expected events after a change: read the diff before you commit it."""

import os
from pathlib import Path

import pytest
from support.scenario import play

SCENARIOS = sorted(Path(__file__).with_name("scenarios").glob("*.txt"))


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_the_kernel_decides_as_the_scenario_says(path):
    played = play(path.read_text())
    if os.environ.get("REWRITE"):
        path.write_text(played)
    assert played == path.read_text()
