"""What an attempt changed before it was killed outright, with no chance to look."""

import os
import signal
import time

import psutil
import pytest
from support.project import alive, until

from piton.execution.attempt.killed_attempt import SLACK


def crash(repo, *options, nodes=""):
    """Run `fix` until it has written, then kill every process of the run. Returns its pulse."""
    repo.graph(f"""
        {"".join(options)}
        nodes:
          fix:
            run: |
              echo fixed > src/b.txt
              [ -e ~/once ] || {{ sh ~/first; : > ~/once; sleep 600; }}
            writes: [src/**]
          {nodes}
    """)
    runner = repo.start("run", "graph.yaml")
    until((repo.home / "once").exists)
    pulses = list(repo.path.glob(".piton/runs/*/attempts/*/progress.json"))
    now = time.time()
    until(lambda: all(pulse.stat().st_mtime > now for pulse in pulses))
    ours = [p for p in psutil.process_iter(["environ"]) if _home(p) == str(repo.home)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in ours:
            if alive(process.pid):
                os.kill(process.pid, number)
    runner.wait()
    until(lambda: not any(alive(process.pid) for process in ours))
    return max(pulse.stat().st_mtime for pulse in pulses)


def _home(process):
    return (process.info["environ"] or {}).get("HOME")


@pytest.mark.parametrize("isolation", ["none", "run"])
def test_its_write_out_of_scope_fails_the_next_attempt(repo, isolation):
    (repo.home / "first").write_text("rm docs/guide.md; echo x > stray.txt")
    crash(repo, f"isolation: {isolation}")
    assert "outside its `writes`: docs/guide.md, stray.txt" in repo.run(code=1).text
    if isolation == "none":
        repo.git("restore", "docs")
        (repo.path / "stray.txt").unlink()
        repo.run("--retry")


def test_it_is_not_blamed_for_a_neighbour_or_for_what_the_user_did_afterwards(repo):
    (repo.home / "first").write_text("until [ -e lib.txt ]; do sleep 0.02; done")
    beside = "lib: {run: ': > lib.txt; [ -e ~/again ] || sleep 600', writes: [lib.txt]}"
    pulse = crash(repo, nodes=beside)
    (repo.home / "again").touch()
    until(lambda: time.time() > pulse + SLACK + 0.1)
    repo.write("docs/guide.md", "the user's edit\n")
    assert "docs/guide.md (unattributed)" in repo.run().text
    notes = repo.json("report")["uncertainty"]
    kinds = [note["kind"] for note in notes if "docs/guide.md" in note["text"]]
    assert kinds == ["unattributed", "outside"]
