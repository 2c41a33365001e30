import os
import signal
import subprocess
import sys

import pytest
from support import scripted_agent

from piton.execution.attempt.launch_files import read_result, write_record
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.config import Agent
from piton.graph.model import Node


class Child:
    """Starts the attempt child as an executor does, for one node named "n"."""

    def __init__(self, project):
        self.project = project
        self.folder = RunFolder(project.path / ".piton/runs/r1")
        self.folder.logs.mkdir(parents=True)
        project.write(".piton/.gitignore", "*")
        self.launch = 0
        self.agent = None

    def script(self, *steps, **settings):
        self.agent = Agent("command", scripted_agent.script(self.project, n=steps), **settings)

    @property
    def prompts(self):
        return scripted_agent.prompts(self.project, "n")

    @property
    def log(self):
        return self.folder.stdout(self.launch).read_text()

    def start(self, kind, body="", environ=None, **fields):
        """Each field goes to the node if it has one of that name, else to the order."""
        self.launch += 1
        # Both have a `continues`. The order's names a launch, and is the one that an attempt reads.
        own = {
            name: fields.pop(name) for name in {*fields} & {*Node.__struct_fields__} - {"continues"}
        }
        node = Node("n", kind, body, **own)
        order = Order(
            run="r1",
            token="t",
            launch=self.launch,
            seal="",
            address="n",
            node=node,
            workspace=str(self.project.path),
            env={"PITON_NODE": "n", **node.env},
            **{"agent": self.agent if node.uses_model else None} | fields,
        )
        write_record(self.folder, self.launch, order)
        command = [sys.executable, "-P", "-m", "piton.execution.attempt"]
        with self.folder.stdout(self.launch).open("wb") as log:
            self.process = subprocess.Popen(
                [*command, self.folder.path, str(self.launch)],
                env=self.project.env | (environ or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def signal(self, number=signal.SIGTERM):
        os.killpg(self.process.pid, number)

    def wait(self):
        assert self.process.wait() in (0, -signal.SIGKILL), self.log
        return read_result(self.folder, self.launch)

    def __call__(self, *args, **fields):
        self.start(*args, **fields)
        return self.wait()


@pytest.fixture
def child(project):
    return Child(project)


@pytest.fixture
def repository(project):
    project.git("init", "-q")
    project.write("src/a.txt", "old\n")
    project.git("add", "src")
    project.git("commit", "-qm", "Start")
