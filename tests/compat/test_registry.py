"""Each system lives in its own folder of compat/, and costs a native graph nothing."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import piton
from piton.compat.skill_dag.database import Database

PACKAGE = Path(piton.__file__).parent
NAMES = re.compile(r"(?i)\bomc\b|graph[ _-]mode\b|hyper.mass|graphagent|skill.dag|skillflow")
# What each system adds to Piton, besides its files.
WORDS = {
    "omc": {"verb graph"},
    "hyper_mass": {"export hyper-mass"},
    "graph_mode": {"export graph-mode"},
    "graphagent": {"folder .opencode/workflows"},
    "skill_dag": {"verb skillflow", "flag skillflow", "alias skill-dag"},
}
PROBE = """
import json, pathlib, click
from piton import cli, formats
from piton.control import exchange, library
from piton.errors import InvalidGraph

context = click.Context(cli.piton)
commands = {name: cli.piton.get_command(context, name) for name in cli.piton.list_commands(context)}
found = [f"verb {name}" for name in commands]
found += [f"flag {option.name}" for option in commands["mcp"].params]
found += [f"export {name}" for name in exchange.export_formats()]
found += [f"folder {name}" for name in library.project_graphs()]
found += [f"alias {name}" for name in library.panel_aliases()]
for file in pathlib.Path("files").iterdir():
    try:
        formats.load(file)
    except InvalidGraph as error:
        if "no known format" in str(error):
            continue
    found.append(f"file {file.name}")
print(json.dumps(found))
"""


def probe(folder):
    """What the copy of Piton in this folder offers."""
    return set(json.loads(subprocess.check_output([sys.executable, "-c", PROBE], cwd=folder)))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    shutil.copytree(PACKAGE, folder / "piton")
    (files := folder / "files").mkdir()
    (files / "native").write_text("nodes: {a: echo}")
    (files / "omc").write_text('{"descriptor_version": 1}')
    (files / "hyper_mass").write_text('{"success_criteria": []}')
    (files / "graph_mode").write_text('{"schema_version": 1, "task": "t"}')
    (files / "graphagent").write_text("config: {blocks: []}")
    with closing(sqlite3.connect(files / "skill_dag")) as db:
        Database(db).create_tables()
    return folder, probe(folder)


@pytest.mark.parametrize("system", WORDS)
def test_deleting_a_folder_removes_that_system_and_nothing_more(whole, system, tmp_path):
    folder, before = whole
    moved = (folder / "piton/compat" / system).rename(tmp_path / system)
    try:
        after = probe(folder)
    finally:
        moved.rename(folder / "piton/compat" / system)
    assert before ^ after == {f"file {system}", *WORDS[system]}


def test_nothing_outside_compat_names_a_system():
    files = (file for file in PACKAGE.rglob("*.py") if PACKAGE / "compat" not in file.parents)
    assert not [str(file) for file in files if NAMES.search(file.read_text())]


def test_a_native_graph_imports_nothing_of_compat(project):
    project.write(".piton/graphs/mine.yaml", "nodes: {a: echo}")
    project.piton("trust")
    imported = project.piton("run", "mine", env={"PYTHONVERBOSE": "1"}).stderr
    assert "import 'piton.other_systems'" in imported
    assert "import 'piton.compat" not in imported
