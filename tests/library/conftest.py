import os
from types import SimpleNamespace

import pytest

from piton import cli
from piton.control.project import Project


@pytest.fixture
def api(project, monkeypatch):
    """The same scratch project, driven from this process, which saves a start-up for each verb."""
    for name in list(os.environ):
        if not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.path)
    return Project()


@pytest.fixture
def in_process(project, api, monkeypatch, capfd):
    """Have `project.piton` call the command line's own `main` instead of starting Python anew."""

    def piton(*args, code=0, env=None, cwd=None):
        capfd.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr("sys.argv", ["piton", *map(str, args)])
            patch.chdir(cwd or project.path)
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            cli.main()
        out, err = capfd.readouterr()
        assert ended.value.code == code, out + err
        return SimpleNamespace(stdout=out, stderr=err, text=out + err)

    monkeypatch.setattr(project, "piton", piton)
