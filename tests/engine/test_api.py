"""The Python API, in this process."""

import asyncio
import copy
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.project import hold, until

import piton


@pytest.fixture(autouse=True)
def _inside(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("HOME", str(project.home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


def test_build_run_and_watch():
    graph = piton.build({"inputs": {"who": {}}, "nodes": {"hi": 'echo "hi $INPUT_WHO"'}})
    seen = []
    status = piton.run(graph, {"who": "you"}, watch=lambda events, _: seen.extend(events))
    assert (status.state, status.exit_code, status.nodes["hi"].output) == ("COMPLETE", 0, "hi you")
    assert [e.node for e in seen if isinstance(e, piton.events.Ended)] == ["hi"]
    with pytest.raises(piton.InvalidGraph) as refused:
        piton.build("nodes: {a: {needs: [b], rnu: x}}")
    assert len(refused.value.problems) == 2


def test_ask_answers_approvals(project):
    project.graph("nodes: {a: {approve: A?}, b: {approve: B?}, c: {approve: C?}}")
    answers = {"a": True, "b": False, "c": None}
    status = piton.run("graph.yaml", ask=lambda request, _: answers[request.node])
    assert [node.status for node in status.nodes.values()] == ["passed", "failed", "waiting"]


def test_only_a_boolean_answers_an_approval():
    run = piton.Project().start(piton.build("nodes: {ship: {run: exit 0, access: external}}"))
    with pytest.raises(piton.Refused, match="True, False or None"):
        run.drive(ask=lambda *_: "no")
    with pytest.raises(ZeroDivisionError):
        run.drive(ask=lambda *_: 1 / 0)
    assert run.node("ship").status == "waiting" and run.audit().ok


def test_a_question_left_open_does_not_hold_up_the_next_while_a_node_runs(project):
    project.graph(f"""
        nodes:
          slow: {{run: "{hold("b")}", timeout: 30s}}
          a: {{approve: A?}}
          b: {{approve: B?}}
    """)
    status = piton.run("graph.yaml", ask=lambda one, _: project.touch(one.node))
    assert status.nodes["slow"].status == "passed"


def test_arguments_of_the_wrong_type_never_reach_the_journal(tmp_path):
    nodes = {"ask": {"approve": "Go?"}, "pay": {"run": "echo $INPUT_TO", "access": "external"}}
    graph = piton.build({"inputs": {"to": {}}, "nodes": nodes})
    run = piton.Project().start(graph, {"to": tmp_path}, allow="external")
    assert run.drive().nodes["pay"].output == str(tmp_path)
    for slip in (
        lambda: run.resume(jobs=2.5),
        lambda: run.resolve("pay", done=0),
        lambda: run.limit({"time": "2h"}),
        lambda: run.amend({"nodes": nodes}),
        lambda: piton.Project(by=7).find().approve("ask"),
    ):
        with pytest.raises(piton.Refused, match=r"wrong type|piton\.build"):
            slip()
    run.approve("ask", reason=None)
    assert piton.Project().find().audit().ok


def test_async_runs_leave_the_event_loop_its_threads():
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        run = piton.Project().start(piton.build("nodes: {ask: {approve: Go?}}"))
        task = asyncio.create_task(run.drive_async(wait=True))
        try:
            while not run.summary().parked:
                await asyncio.sleep(0.01)
            await asyncio.wait_for(asyncio.to_thread(run.approve, "ask"), 30)
            return await task
        finally:
            task.cancel()

    assert asyncio.run(main()).state == "COMPLETE"


def test_verbs_reach_a_run_that_another_thread_drives(project):
    run = piton.Project(by="bot").start(piton.build("nodes: {ask: {approve: Go?}}"))
    driver = threading.Thread(target=run.drive, kwargs={"wait": True})
    driver.start()
    assert run.wait().why == "attention"
    with pytest.raises(piton.RunBusy):
        run.drive()
    with pytest.raises(piton.Refused, match="only a person"):
        piton.Project(person=False).find().approve("ask")
    followed = run.follow()
    run.approve("ask", digest=run.pending()[0].digest)
    assert list(followed)[-1].event.state == "COMPLETE"
    driver.join()
    assert run.output("ask")["by"] == "bot" and run.audit().ok


def test_to_cancel_the_task_is_to_interrupt_the_run(project):
    project.graph(f"nodes:\n  a: echo a >> trace.txt; {hold('go')}")

    async def main():
        task = asyncio.create_task(piton.run_async("graph.yaml"))
        await asyncio.to_thread(until, project.lines)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert piton.Project().find().summary().state == "INTERRUPTED"
        project.touch("go")
        return await piton.run_async("graph.yaml")

    assert asyncio.run(main()).state == "COMPLETE"


def test_an_executor_from_another_package_serves_queues(project):
    project.write(
        "plugin/mine.py",
        """
        from piton.extensions import LocalExecutor

        class Loud(LocalExecutor):
            def start(self, order):
                open("trace.txt", "a").write(f"{order.address} on {order.node.queue}\\n")
                super().start(order)
        """,
    )
    project.write("plugin/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    project.write("plugin/mine-1.dist-info/entry_points.txt", "[piton.executors]\nloud = mine:Loud")
    project.write(".piton/config.toml", 'executor = "loud"')
    project.graph("nodes: {here: 'true', there: {needs: [here], queue: gpu, run: 'true'}}")
    project.run(env={"PYTHONPATH": str(project.path / "plugin")})
    assert project.lines() == ["there on gpu"]


def _node(rng, earlier):
    needs = rng.sample(earlier, rng.randint(0, min(len(earlier), 3)))
    return {"needs": needs, "salt": rng.randrange(10**6)}


def _graph(nodes):
    """Each output is a digest of the node's salt and of its needs' outputs."""
    return piton.build(
        {
            "nodes": {
                name: {
                    "needs": node["needs"],
                    "title": node.get("title", ""),
                    "env": {"IN": "".join(f"${{{{ nodes.{n}.output }}}}" for n in node["needs"])},
                    "run": f'echo {name} >> trace.txt; echo "{node["salt"]} $IN" | cksum',
                }
                for name, node in nodes.items()
            }
        }
    )


def _edit(rng, nodes):
    nodes = copy.deepcopy(nodes)
    for _ in range(rng.randint(1, 3)):
        names = list(nodes)
        name, how = rng.choice(names), rng.choice(["salt", "title", "needs", "add", "drop"])
        if how == "add":
            nodes[f"new{rng.randrange(10**6)}"] = _node(rng, names)
        elif how == "drop" and len(names) > 1:
            del nodes[name]
            for node in nodes.values():
                node["needs"] = [need for need in node["needs"] if need != name]
        elif how == "needs":
            nodes[name]["needs"] = _node(rng, names[: names.index(name)])["needs"]
        elif how != "drop":
            nodes[name][how] = str(rng.random())
    return nodes


@pytest.mark.parametrize("seed", range(12))
def test_an_edit_reruns_exactly_what_it_affects_and_ends_as_a_fresh_run(project, seed):
    rng, nodes = random.Random(seed), {}
    for number in range(rng.randint(3, 12)):
        nodes[f"n{number}"] = _node(rng, list(nodes))
    run = piton.Project().start(_graph(nodes))
    run.drive()
    for _ in range(3):
        old, nodes, affected = nodes, _edit(rng, nodes), set()
        for name, node in nodes.items():
            was = old.get(name, {})
            changed = any(was.get(key) != node[key] for key in ("salt", "needs"))
            if changed or affected.intersection(node["needs"]):
                affected.add(name)
        before = len(project.lines())
        run.amend(_graph(nodes))
        amended = run.drive()
        assert sorted(project.lines()[before:]) == sorted(affected)
    fresh = piton.run(_graph(nodes), fresh=True)
    assert amended.state == "COMPLETE"
    assert {n: v.output for n, v in amended.nodes.items()} == {
        n: v.output for n, v in fresh.nodes.items()
    }
