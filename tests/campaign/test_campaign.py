"""A seeded slice of the campaign, and proof that its judge sees what it is there to see."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import need

from campaign import ledger
from campaign.graphs import Work

SLICE = {
    "runner": 8,
    "keeper": 6,
    "both": 6,
    "machine": 4,
    "approve": 2,
    "retry": 2,
    "amend": 2,
    "full": 4,
    "read-only": 1,
    "cut": 3,
    "best-of": 3,
    "planned": 2,
    "backlog": 2,
}


@pytest.mark.parametrize("fault", SLICE)
def test_a_slice(project, fault):
    need(shutil.which("strace"), "strace")
    done = subprocess.run(
        [sys.executable, "-m", "campaign", fault, "--count", str(SLICE[fault])],
        cwd=Path(__file__).parents[1],
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"faults: {SLICE[fault]}," in done.stdout and "runs judged" in done.stdout


WORK = {
    "make": Work("check", (), ((1, 1),)),
    "pay": Work("once", ("make", "ask"), ((1, 1),)),
}
CLAIMS = {"make": ("passed", 0, "t1x"), "ask": ("passed", None, None), "pay": ("passed", 0, "t3x")}
LEDGER = """\
begin make 1 1 t1x -
end make 1 1 t1x 0
checked make 1 1 t2x -
approved ask 1 1 - -
begin pay 1 1 t3x t1x
effect pay 1 1 t3x -
end pay 1 1 t3x 0
"""


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("begin make", "begin make 1 1 t0x -\nbegin make", "make was repeated"),
        ("begin make", "overlap make 1 1 t0x -\nbegin make", "two live copies"),
        ("begin make 1 1", "begin make 1 2", "make began as"),
        ("effect pay", "effect pay 1 1 t3x -\neffect pay", "its effect 2 times"),
        ("effect pay 1 1 t3x -\n", "", "its effect 0 times"),
        ("end make 1 1 t1x 0\n", "", "never ended"),
        ("t1x 0", "t1x 5", "exited 5, and is passed"),
        ("make 1 1 t1x", "make 1 1 t9x", "did not print"),
        ("checked make 1 1 t2x -\n", "", "passed unchecked"),
        ("approved ask 1 1 - -\n", "", "pay began before ask"),
        ("t3x t1x", "t3x t0x", "no need's output"),
    ],
)
def test_the_judge_sees_a_planted_fault(old, new, complaint):
    assert ledger.judge(WORK, ledger.read(LEDGER), CLAIMS) == 0
    with pytest.raises(AssertionError, match=complaint):
        ledger.judge(WORK, ledger.read(LEDGER.replace(old, new)), CLAIMS)
