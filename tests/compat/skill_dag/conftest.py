import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

RECORDED = Path(__file__).parent / "recorded"


class Skillflow:
    """`piton skillflow` in a project."""

    def __init__(self, project):
        self.project = project
        self.db = project.path / "skillflow.db"

    def __call__(self, *args, **options):
        return self.project.piton("skillflow", *args, **options)

    def record(self, *args, **options):
        return json.loads(self(*args, **options).stdout)

    def statuses(self, *args, **options):
        rows = self.record(*args, **options)["nodes"]
        return {row["name"]: row["status"] for row in rows}

    def restore(self):
        """The database of four runs that Skill DAG 0.1.1 made."""
        (self.project.path / "sub").mkdir()
        with closing(sqlite3.connect(self.db)) as db:
            db.executescript((RECORDED / "history.sql").read_text())

    def define(self, nodes, *edges, **settings):
        """Made by Skill DAG itself. An edge is "a b"; `settings` are for every node."""
        from skillflow import Flow

        with Flow(str(self.db)) as flow:
            for name, command in nodes.items():
                flow.add_node(name, command, **settings)
            for edge in edges:
                flow.add_edge(*edge.split())


@pytest.fixture
def skillflow(project):
    return Skillflow(project)
