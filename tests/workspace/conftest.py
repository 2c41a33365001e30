import os

import pytest


@pytest.fixture
def repo(project, monkeypatch):
    """A project that is a git repository with one commit. Git in this process sees its home."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(project.home))
    project.git("init", "-q")
    # Not `init -b`, which the oldest supported git lacks.
    project.git("checkout", "-qb", "main")
    project.write(".gitignore", "/graph.yaml\n/.piton/\n*.log\n")
    project.write("src/a.txt", "one\ntwo\nthree\nfour\nfive\nsix\n")
    project.write("src/b.txt", "b\n")
    project.write("docs/guide.md", "guide\n")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")
    return project
