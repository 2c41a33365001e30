"""Skill DAG's JSON shapes. The order of the fields is part of them."""

from msgspec import Struct


class Step(Struct):
    """A node as `show` prints it."""

    id: int
    name: str
    cmd: str
    timeout_s: float | None
    env: dict[str, str] | None
    cwd: str | None


class Edge(Struct):
    from_name: str
    to_name: str


class Run(Struct):
    id: int
    started_at: str
    finished_at: str | None
    status: str


class Row(Struct):
    """What one node did in one run. A node that did not start has none."""

    name: str
    status: str
    exit_code: int | None
    output: str
    started_at: str | None
    finished_at: str | None


class Record(Struct):
    run: Run
    nodes: list[Row]


class RunCounts(Run):
    nodes: int
    ok: int | None
    failed: int | None


class Removed(Struct):
    nodes: int
    edges: int
    results: int
