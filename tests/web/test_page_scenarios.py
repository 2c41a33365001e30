"""What the page says of rounds, waits, reviews and other people's answers, in a browser."""

import datetime
import re
import time

import psutil
from playwright.sync_api import expect
from support.agent_programs import use_agent
from support.model_server import Hold, Say, Write, model  # noqa: F401
from support.page import PHONE, address, button, node, show
from support.project import alive, hold, until
from support.served import Served

from piton.control.views.timeline import LATE_SECONDS


def test_a_real_agents_rounds_are_read_reviewed_and_sent_back(project, model, tab):  # noqa: F811
    project.write("notes.txt", "one\n")
    project.git("init", "-q")
    use_agent(project, model, "claude")
    asking = Hold(Say("BLOCKED: Which word?"))
    model.script(asking, Write(project.path / "a.txt", "first\n"), Say("Wrote a"))
    model.script(Write(project.path / "b.txt", "second\n"), Say("Wrote b"))
    served = Served(project)
    run = served.start("""
        nodes:
          write: {agent: Write a word., writes: [a.txt, b.txt]}
          test: {needs: [write], run: 'test -e b.txt || { echo no-b-yet; exit 1; }',
                 back: {to: write, max: 1}}
          stamp: {needs: [test], run: echo stamped >> notes.txt}
          ok: {needs: [stamp], approve: Good?}
    """)
    page = tab(address(served, run, "&node=write"), viewport={"width": 1280, "height": 800})
    panel = page.locator(".panel")

    # A message to a running agent must not become the answer to a question that came meanwhile.
    button(page, "Send a message").click()
    page.get_by_label("Message").fill("Keep it short")
    asking.release()
    question = page.locator('[aria-label="Question: write"]')
    expect(question).to_contain_text("Which word?")
    button(page.get_by_role("dialog"), "Send").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    question.get_by_role("textbox").fill("Any word")
    button(question, "Send").click()

    card = page.get_by_role("article", name="Approval: ok")
    expect(card.locator(".review summary code")).to_have_text(["a.txt", "b.txt", "notes.txt"])
    stamped = card.locator('.line[data-file="notes.txt"][data-side="new"][data-line="2"]')
    expect(stamped).to_contain_text("+stamped")
    assert "Any word" in model.requests[1].text
    assert not any("Keep it short" in one.text for one in model.requests)

    show(panel, "Diff")
    expect(panel.locator(".added")).to_have_text("+second")
    panel.get_by_label("Round").select_option(index=0)
    expect(panel.locator(".added")).to_have_text("+first")
    expect(panel.locator(".facts")).to_contain_text(re.compile(r"Cost\$.*All rounds\$"))
    show(panel, "Output")
    expect(panel.locator(".body")).to_have_text("Wrote a")
    show(panel, "Definition")
    expect(panel.get_by_label("As sent")).to_contain_text("Any word")
    expect(panel.get_by_label("As sent")).not_to_contain_text("no-b-yet")
    panel.get_by_label("Round").select_option(index=1)
    expect(panel.get_by_label("As sent")).to_contain_text("no-b-yet")
    show(page, "Cost")
    expect(page.locator(".view table").last.locator("code")).to_have_text(["write", "write"])
    show(page, "Changes")
    expect(page.locator(".view .added")).to_have_text(["+first", "+second", "+stamped"])

    # The reason that was typed outlives the request, and the next one shows what is new.
    card.get_by_label("Reason").fill("Half a thought")
    served.post(f"{run}/rewind", node="stamp", by="ann")
    expect(card).to_contain_text("replaces an earlier one")
    expect(card.get_by_label("Reason")).to_have_value("Half a thought")
    expect(card.get_by_label("Reason")).to_be_focused()
    page.goto(address(served, run))
    expect(card.locator("details[open] code")).to_have_text(["notes.txt"])
    card.get_by_label("Only what changed since the last review (ann").check()
    expect(card.locator(".line.added")).to_have_text(["3+stamped"])
    button(card, "Approve").click()
    expect(page.locator(".head .badge")).to_have_text("Complete")


def test_a_failed_item_a_finished_repair_a_removed_node_and_spent_retries(served, visit):
    noisy = "seq 3000; echo why-it-failed >&2; test -e items-mended"
    items = [{"os": "linux", "fails": False}, {"os": "plan9", "fails": True}]
    nodes = {
        "old": "echo from-old",
        "build": {"run": "test -e built", "repair": {"run": "echo repairing; touch built"}},
        "test": {"for_each": items, "run": f"case $ITEM in *true*) {noisy};; esac"},
    }
    graph = {"nodes": nodes, "limits": {"retries": 0}}
    run = served.start(graph)
    served.reaches(run, "FAILED")
    page = visit(run, "&node=test")
    panel = page.locator(".panel")
    failed = panel.locator('.members [data-status="failed"]')
    expect(failed).to_contain_text("plan9")
    failed.get_by_role("link").click()
    expect(panel.get_by_label("Item")).to_contain_text('"os": "plan9"')
    expect(panel.get_by_label("stdout")).to_contain_text("3000")
    expect(panel.get_by_label("stderr")).to_be_in_viewport(ratio=1)
    assert panel.get_by_label("stderr").evaluate("log => log.scrollHeight <= log.clientHeight")
    report = served.get(f"{run}/report.md").decode()
    assert "plan9" in report and "retries=1" in report

    node(page, "build").click()
    panel.get_by_role("link", name="build/repair").click()
    expect(panel.get_by_label("stdout")).to_have_text("repairing")

    expect(page.locator(".head")).to_contain_text("The limit on retries (0) is reached")
    served.project.touch("items-mended")
    button(page, "Retry").click()
    button(page, "Raise it").click()
    button(page, "Run again").click()
    served.reaches(run, "COMPLETE")

    del nodes["old"]
    served.post(f"{run}/amend", graph=graph)
    show(page, "Revisions")
    page.get_by_role("link", name="old", exact=True).click()
    expect(panel.get_by_label("stdout")).to_have_text("from-old")
    expect(panel).to_contain_text("no longer part of the run")


def test_waits_are_not_work_a_retry_keeps_a_pause_and_a_cancel_shows(served, visit):
    project = served.project
    run = served.start(f"""
        jobs: 1
        nodes:
          slow: {{run: 'echo $$ > slow.pid; {hold("slow-go")}', priority: 1}}
          flaky: {{run: test -e flaky-go, attempts: 2, backoff: 1s}}
          ask: {{needs: [slow], approve: Go?}}
          last: {{needs: [ask, flaky], run: '{hold("never")}'}}
          tidy: {{needs: [last], join: always, run: '{hold("tidy-go")}'}}
    """)
    page = visit(run, "&tab=timeline")
    state, legend = page.locator(".head .badge"), page.locator(".legend")
    expect(page.locator('[data-node="flaky"] [data-phase="queue"]')).to_be_visible()

    # The runner dies, and the node ends with nobody to collect its result.
    slow = int(until(lambda: project.lines("slow.pid"))[0])
    folder = str(project.path / ".piton" / run)
    (runner,) = (p for p in psutil.Process(served.process.pid).children() if folder in p.cmdline())
    runner.kill()
    project.touch("slow-go")
    until(lambda: not alive(slow))
    ended = time.time()
    expect(state).to_have_text("Interrupted")
    until(lambda: time.time() - ended > LATE_SECONDS)
    button(page, "Resume").click()
    expect(page.locator('[data-node="flaky"] [data-status="failed"]')).to_have_count(2)
    for node_id, phase in (("slow", "downtime"), ("flaky", "downtime"), ("flaky", "backoff")):
        expect(page.locator(f'[data-node="{node_id}"] [data-phase="{phase}"]')).to_be_visible()
    expect(legend).to_contain_text("with no runner")
    spans = served.get(f"{run}/timeline")
    assert next(one["end"] for one in spans if one["node"] == "slow") <= ended
    assert "with no runner" in served.get(f"{run}/report.md").decode()

    served.post(f"{run}/pause")
    project.touch("flaky-go")
    page.locator(".lane .name", has_text="flaky").click()
    button(page, "Retry this node").click()
    button(page, "Run again").click()
    expect(state).to_have_text("Blocked · paused")
    assert served.get(run)["nodes"]["flaky"]["status"] == "ready"

    served.post(f"{run}/approve", node="ask")
    button(page, "Resume").click()
    expect(page.locator('[data-node="last"] [data-status="running"]')).to_be_visible()
    button(page, "Cancel").click()
    button(page, "Cancel the run").click()
    expect(state).to_have_text("Cancelling")
    expect(page.locator(".runs a[aria-current]")).to_contain_text("Cancelling")
    project.touch("tidy-go")
    expect(state).to_have_text("Failed · cancelled")


def test_two_tabs_the_inbox_and_finding_a_run(served, visit, tab):
    ticket = {"inputs": {"ticket": {"default": "none"}}, "nodes": {"ship": {"approve": "Ship it?"}}}
    asking = served.start(ticket, inputs={"ticket": "BUG-77"})
    spent = served.start("{limits: {nodes: 1}, nodes: {a: 'true', b: {needs: [a], run: 'true'}}}")
    doubt = served.start("nodes: {pay: {run: 'false', effect: once}}")
    page = tab(f"{served.told['link']}&view=inbox")
    card = page.get_by_role("article", name="Approval: ship")
    card.get_by_label("Reason").fill("Not yet")
    budget = page.get_by_role("article", name="Over budget")
    expect(budget).to_contain_text("limits.nodes is 1")
    expect(page.get_by_role("article", name="Effect in doubt: pay")).to_be_visible()

    other = visit(asking)
    other.get_by_label("Reason").fill("Looks fine")
    button(other, "Approve").click()
    closed = page.get_by_role("article", name="Closed: ship")
    expect(closed).to_contain_text(re.compile("Approved by tester, .*: Looks fine"))
    expect(closed.get_by_role("button")).to_have_text(["Dismiss"])
    expect(closed.get_by_label("Reason")).to_have_value("Not yet")
    expect(other.get_by_role("article")).to_have_count(0)

    button(budget, "Raise limits").click()
    page.get_by_label("nodes", exact=True).fill("2")
    button(page, "Go on").click()
    served.reaches(spent, "COMPLETE")
    button(page, "Resolve").click()
    page.get_by_label("What happened").select_option("yes")
    button(page.get_by_role("dialog"), "Resolve").click()
    served.reaches(doubt, "COMPLETE")

    page.get_by_label("Filter runs").fill("bug-77")
    expect(page.locator(".runs a")).to_have_text([re.compile("ticket=BUG-77")])
    began = datetime.date.fromtimestamp(served.get(asking)["created_at"])
    page.get_by_label("Started on").fill(str(began - datetime.timedelta(days=7)))
    expect(page.locator("nav")).to_contain_text("No run matches.", use_inner_text=True)
    page.get_by_label("Started on").fill(str(began))
    expect(page.locator(".runs h3")).to_contain_text(str(began.year))


def test_a_conflict_on_a_phone_stays_in_view_and_done_is_confirmed(project, tab):
    project.write("f", "base\n")
    project.git("init", "-q")
    clash = {"run": f"echo node > f; echo user > '{project.path}/f'", "writes": ["f"]}
    served = Served(project)
    run = served.start({"isolation": "node", "nodes": {"clash": clash}})
    page = tab(address(served, run, "&node=clash"), **PHONE)
    card = page.get_by_role("article", name="Merge conflict: clash")
    expect(card.locator(".line.added")).to_contain_text("+node")
    expect(card).not_to_contain_text(re.compile("--done|--redo|git show"))
    expect(page.get_by_role("tab", name="Log")).to_be_in_viewport()
    expect(button(card, "Done")).to_be_in_viewport(ratio=1)
    button(card, "Done").click()
    expect(page.get_by_role("dialog")).to_contain_text("cannot be undone")
    button(page, "Go back").click()
    assert served.get(run)["state"] == "BLOCKED"
    button(card, "Done").click()
    button(page.get_by_role("dialog"), "Done").click()
    served.reaches(run, "COMPLETE")
    assert project.lines("f") == ["user"]


def test_a_log_is_followed_again_after_a_scroll_and_after_losing_the_server(project, tab):
    steps = (f"{hold(name)}; echo {name}-line" for name in ("away", "back", "gone"))
    script = "; ".join([r"seq 300; printf '\033[31mred\033[0m\033[K\n'", *steps, hold("end")])
    served = Served(project, env={"PITON_TOKEN": "kept"}, token="kept")
    run = served.start({"nodes": {"a": script}})
    page = tab(f"{served.url}/#token=kept&run={run.removeprefix('runs/')}&node=a")
    log = page.get_by_label("stdout")
    expect(log.locator(".ansi-red")).to_have_text("red")
    expect(log).not_to_contain_text("x1b")

    scroll = "(log, top) => new Promise((done) => { log.onscroll = done; log.scrollTop = top; })"
    log.evaluate(scroll, 0)
    project.touch("away")
    expect(button(page, "Later")).to_be_visible()
    assert log.evaluate("log => log.scrollTop") == 0
    log.evaluate(scroll, 10**6)
    project.touch("back")
    expect(log).to_contain_text("away-line\nback-line")

    served.stop()
    expect(page.locator(".offline")).to_be_visible()
    show(page, "Output")
    show(page, "Log")
    project.touch("gone")
    Served(project, "--port", served.port, env={"PITON_TOKEN": "kept"}, token="kept")
    expect(log).to_contain_text("back-line\ngone-line")
    project.touch("end")
    expect(page.locator(".head .badge")).to_have_text("Complete")
