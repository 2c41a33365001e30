"""One run of one graph in a scratch folder, and the user who sees it through."""

import contextlib
import itertools
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import psutil
from support.keeper import keepers
from support.project import Project, until

import piton
from campaign import graphs, ledger

RUN = "r"
COMPLETE, FAILED, NEEDS_APPROVAL, DAMAGED, KILLED = 0, 1, 3, 20, -9


class Verb:
    """A `piton` command that has been started."""

    def __init__(self, project, words, output):
        with output.open("w") as file:
            process = project.start(*words, stdout=file)
        self.pid, self.poll, self.kill = process.pid, process.poll, process.kill
        self.said = output.read_text
        self._process = process

    def wait(self, timeout=120):
        code = self._process.wait(timeout)
        assert "Traceback" not in self.said(), self.said()
        return code


class Scene:
    def __init__(self, scratch, dice):
        self.scratch, self.dice = scratch, dice
        self.project = Project(scratch)
        self.root = scratch / "disk/runs"
        self.folder = self.root / RUN
        self.ledger = scratch / "ledger"
        self.counts = Counter()
        # How often the running nodes were left with nobody to see how they ended.
        self.losses = 0
        self.graph = None
        self._numbers = itertools.count(1)
        for name in ("locks", "disk", "said"):
            (scratch / name).mkdir()
        self.ledger.touch()
        shutil.copy(Path(__file__).with_name("node.sh"), scratch)
        self.project.write(".piton/config.toml", graphs.CONFIG)

    def use(self, graph):
        self.graph = graph
        self.project.write("graph.json", json.dumps({"jobs": 4, "nodes": graph.nodes}))

    def start(self, *words):
        """Start a verb: by default the one that starts the run, and resumes it."""
        words = words or ("run", "graph.json", "--run-id", RUN)
        output = self.scratch / "said" / f"{next(self._numbers):03}"
        return Verb(self.project, (*words, "--runs-root", self.root), output)

    def call(self, *words, expect=COMPLETE):
        verb = self.start(*words)
        assert verb.wait() == expect, f"{words} exited {verb.wait()}:\n{verb.said()}"
        return verb.said()

    def run(self, name=RUN):
        return piton.Project(self.project.path, runs_root=self.root).find(name)

    def lines(self):
        return self.ledger.read_bytes().count(b"\n")

    def keeper(self):
        return next(iter(keepers(self.root)), None)

    def settle(self):
        """Wait for the nodes that have outlived their runner."""
        until(lambda: not self.keeper())

    def note_approval(self, node):
        with self.ledger.open("a") as file:
            file.write(f"approved {node} 1 1 - \n")

    def answer(self, runner, name=RUN):
        """Do what a runner's exit asks of its user. False once nothing is left to do."""
        code = runner.wait()
        if code == COMPLETE:
            return False
        if code == NEEDS_APPROVAL:
            for request in self.run(name).pending():
                self.note_approval(request.node)
                self.run(name).approve(request.node)
        elif code == FAILED and self.losses >= 3:
            self._retry_the_lost(self.run(name), runner.said())
        else:
            assert code == KILLED, f"the runner exited {code}:\n{runner.said()}"
        return True

    def _retry_the_lost(self, run, said):
        failed = [node for node in run.nodes("failed") if _is_lost(node) and not node.tolerated]
        assert failed or "keeper died" in said, said
        if failed:
            run.retry(*(node.id for node in failed))

    def finish(self, name=RUN):
        """See the run through undisturbed, and judge it."""
        words = () if name == RUN else ("resume", name)
        for _ in range(20):
            if not self.answer(self.start(*words), name):
                return self.judge(name)
        raise AssertionError("the run does not end")

    def judge(self, name=RUN):
        run = self.run(name)
        status = run.status()
        assert status.state == "COMPLETE" and run.audit().exit_code == 0
        claims = {
            address: (node.status, node.exit_code, run.output(address) if node.ref else node.output)
            for address, node in status.nodes.items()
        }
        claims |= {a: (*claims[a][:2], None) for a in claims.keys() - self.graph.work.keys()}
        given_up = [node for node in (*run.history(), *status.nodes.values()) if _is_lost(node)]
        assert not given_up or self.losses >= 3, f"{given_up[0].id} was not lost three times"
        claims |= {a: ("lost", None, None) for a, node in status.nodes.items() if _is_lost(node)}
        lines = ledger.read(self.ledger.read_text())
        self.counts["starts repeated"] += ledger.judge(
            self.graph.work, lines, claims, self.losses, exact=not given_up, salvaged=name != RUN
        )
        self.counts["nodes lost three times"] += len(given_up)
        self.counts["starts"] += sum(line.what == "begin" for line in lines)
        self.counts["`once` effects"] += sum(line.what == "effect" for line in lines)
        self.counts["runs judged"] += 1

    def save(self):
        """Keep the run and its ledger as they are, for `restore`."""
        self.settle()
        shutil.copytree(self.root, self.scratch / "saved")
        shutil.copy(self.ledger, self.scratch / "saved.ledger")

    def restore(self):
        self.settle()
        shutil.rmtree(self.root)
        shutil.copytree(self.scratch / "saved", self.root)
        shutil.copy(self.scratch / "saved.ledger", self.ledger)

    def processes(self):
        """All that this scene has started: nothing else has its scratch home."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.project.home):
                    found.append(process)
        return found

    def trap(self, pid, call, count):
        """Have a process killed as it enters a system call for the `count`th time."""
        rule = f"inject={call}:signal=KILL:when={count}"
        return subprocess.Popen(
            ["strace", "-o", self.scratch / "traced", "-e", call, "-e", rule, "-p", str(pid)],
            stderr=subprocess.DEVNULL,
        )

    def sprung(self, trap):
        """Take a trap away, and say whether it had killed."""
        trap.terminate()
        trap.wait()
        traced = self.scratch / "traced"
        killed = traced.exists() and "killed by SIGKILL" in traced.read_text()
        traced.unlink(missing_ok=True)
        return killed


def _is_lost(node):
    return node.failure is not None and node.failure.kind == "lost"
