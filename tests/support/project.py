"""Drive the real command line in a scratch folder, with an environment built from nothing."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

BIN = Path(sys.executable).parent
PITON = str(BIN / "piton")
# `.ci/try-release` names a folder of programs that the tests use in place of the usual ones.
TRIED_PROGRAMS = os.environ.get("TRIED_PROGRAMS")


def until(condition, timeout=60):
    """Wait for a condition and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def need(found, what):
    """Skip where an outside program is absent; under CI that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def hold(name):
    """Shell text that blocks until the file `name` exists."""
    return f"while [ ! -e {name} ]; do sleep 0.02; done"


class Project:
    def __init__(self, scratch):
        self.path = scratch / "project"
        self.home = scratch / "home"
        self.path.mkdir()
        self.home.mkdir()
        self.env = {
            "PATH": ":".join(filter(None, (TRIED_PROGRAMS, str(BIN), "/usr/bin:/bin"))),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "USER": "tester",
        }
        self._started = []

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def graph(self, text):
        return self.write("graph.yaml", text)

    def touch(self, name):
        (self.path / name).touch()

    def lines(self, name="trace.txt"):
        path = self.path / name
        return path.read_text().splitlines() if path.exists() else []

    def piton(self, *args, code=0, stdin="", env=None, cwd=None):
        """Run a verb to its end. `code` is the exit that is expected; None accepts any."""
        done = subprocess.run(
            [PITON, *map(str, args)],
            cwd=cwd or self.path,
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
        )
        done.text = done.stdout + done.stderr
        assert "Traceback (most" not in done.stderr, done.text
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.text}"
        return done

    def run(self, *args, **options):
        return self.piton("run", "graph.yaml", *args, **options)

    def json(self, *args, **options):
        return json.loads(self.piton(*args, "--json", **options).stdout)

    def status(self, run="last"):
        return self.json("status", run)

    def statuses(self, run="last"):
        return {name: node["status"] for name, node in self.status(run)["nodes"].items()}

    def start(self, *args, env=None, **options):
        """Start a verb in the background."""
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        process = subprocess.Popen(
            [PITON, *map(str, args)],
            cwd=self.path,
            env=self.env | (env or {}),
            text=True,
            start_new_session=True,
            **streams | options,
        )
        self._started.append(process)
        return process

    def git(self, *args):
        who = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
        command = ["git", *who, *args]
        return subprocess.check_output(command, cwd=self.path, env=self.env, text=True).strip()

    def close(self):
        """End what this test started: only its processes have this scratch home."""
        for process in self._started:
            process.kill()
            process.wait()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    process.kill()
