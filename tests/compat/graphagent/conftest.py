import json
from pathlib import Path

import pytest

from piton import formats


class Specs:
    """Writes spec files in a project, and loads them in this process."""

    def __init__(self, project):
        self.project = project

    @staticmethod
    def node(name, *needs, prompt="Work.", **fields):
        template = {"inline": prompt}
        basics = {"name": name, "worker_type": "general", "prompt_template": template}
        return {"id": name, "depends_on": list(needs), **basics, **fields}

    def write(self, content, name="graph.yaml"):
        return self.project.write(name, json.dumps(content, indent=1))

    def start(self, *nodes, root=None, **config):
        content = {"nodes": nodes} if nodes else {}
        return self.write({"config": {"name": "flow", **content, **config}, **(root or {})})

    def load(self, *nodes, **fields):
        return formats.load(self.start(*nodes, **fields))

    def example(self, name):
        self.project.write(".opencode/dag-prompts/archive.md", "Search the years {{years}}.")
        return self.project.write(name, (Path(__file__).parent / name).read_text())


@pytest.fixture
def specs(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("HOME", str(project.home))
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "OPENCODE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    return Specs(project)
