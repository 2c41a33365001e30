"""The moments between a runner's steps, which no signal from outside can be aimed at."""

import asyncio
import select

import pytest
from msgspec.structs import replace

from piton.errors import JournalDamaged, Unavailable
from piton.execution import temporal
from piton.execution.order import Order
from piton.execution.temporal import dispatch, messages
from piton.execution.temporal.server import ActivityGone, IdInUse, Server
from piton.execution.temporal.settings import read_settings
from piton.execution.temporal.tickets import Tickets
from piton.folder import RunFolder
from piton.graph.config import Config
from piton.graph.model import Node


class Desk:
    """A stand-in for the runner. Each call is made by a new one, which remembers nothing."""

    def __init__(self, pool, server):
        self.folder = RunFolder(pool.project.path)
        self.config = Config(executors={"temporal": {"address": server.address, "lost_after": 3}})
        self.order = Order(
            run="run",
            token=str(pool.here),
            launch=1,
            seal="seal",
            address="node",
            node=Node("node", "run", f"echo ran >> {pool.here}/trace", queue=pool.queue),
            workspace=str(pool.project.path),
        )

    def outcome(self, order=None):
        executor = temporal.executor(self.folder, self.order.token, self.config)
        try:
            executor.start(order) if order else executor.attach(1)
            while not (ended := executor.results()):
                assert select.select([executor], [], [], 60)[0]
            return ended[0][1].outcome
        finally:
            executor.close()


@pytest.fixture
def desk(shared, server, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(shared.here / "none.toml"))
    return Desk(shared, server)


def test_a_launch_runs_once_however_often_it_is_started_or_attached(desk, shared):
    assert desk.outcome() == "unstarted"
    assert [desk.outcome(order) for order in (desk.order, desk.order, None)] == ["passed"] * 3
    assert shared.lines() == ["ran"]
    with pytest.raises(JournalDamaged, match="lacks an attempt"):
        desk.outcome(replace(desk.order, seal="of a journal that was rolled back"))


def test_a_start_that_its_runner_did_not_live_to_send_can_never_arrive(desk):
    ticket = Tickets(desk.folder).issue(desk.order)
    assert [desk.outcome(), desk.outcome()] == ["unstarted"] * 2

    async def arrive_late():
        server = await Server.connect(read_settings(desk.config), "the dead runner")
        await server.start(ticket.activity, "pair", b"", 30)

    with pytest.raises(IdInUse):
        asyncio.run(arrive_late())


def test_what_the_server_has_forgotten_is_lost_and_not_started_again(desk, shared):
    tickets = Tickets(desk.folder)
    tickets.issue(desk.order)
    tickets.accept(1)
    assert desk.outcome() == "lost"
    assert shared.lines() == []


def test_a_worker_refuses_another_versions_order_and_nothing_is_in_doubt(desk, monkeypatch):
    monkeypatch.setattr(messages, "version", lambda: "0.0.1")
    with pytest.raises(Unavailable, match=r"the runner has 0\.0\.1\. Install the same version"):
        desk.outcome(desk.order)
    assert desk.outcome() == "unstarted"


def test_an_activity_that_its_worker_never_got_is_called_back(desk, shared, monkeypatch):
    monkeypatch.setattr(dispatch, "HANDOVER_SECONDS", 0)
    desk.config.executors["temporal"]["lost_after"] = 3600
    order = replace(desk.order, node=replace(desk.order.node, queue="swallowed"))

    async def swallow():
        server = await Server.connect(read_settings(desk.config), "a frozen worker")
        outcome = asyncio.create_task(asyncio.to_thread(desk.outcome, order))
        task = await server.poll_task("swallowed")
        assert await outcome == "unstarted"
        await server.send_heartbeat(task, b"{}")

    with pytest.raises(ActivityGone):
        asyncio.run(swallow())
