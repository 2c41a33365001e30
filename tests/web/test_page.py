"""The page and the HTML report, in Chromium."""

import json
import re

from playwright.sync_api import expect
from support.page import PHONE, button, node
from support.project import hold, until
from support.served import Served

HOSTILE = "</script><img src=x onerror=alert(1)><b>bold</b>\x1b[31m\u202e"
SPELLED = "</script><img src=x onerror=alert(1)><b>bold</b>\\x1b[31m\\u202e"


def test_a_live_run_is_watched_approved_and_seen_to_complete(served, visit):
    build = f"echo begun; {hold('more')}; echo further; {hold('go')}"
    ship = {"needs": ["build"], "run": "echo shipped", "access": "external"}
    run = served.start({"nodes": {"build": build, "ship": ship}})
    page = visit(run)
    expect(node(page, "build")).to_have_attribute("data-status", "running")
    assert served.token not in page.url

    node(page, "build").click()
    expect(page.get_by_label("stdout")).to_have_text("begun")
    served.project.touch("more")
    expect(page.get_by_label("stdout")).to_have_text("begun further")
    served.project.touch("go")

    card = page.get_by_role("article", name="Approval: ship")
    expect(card).to_contain_text("echo shipped")
    digest = served.get(f"{run}/pending")[0]["digest"]
    card.get_by_label("Reason").fill("보기 좋음")
    with page.expect_request("**/approve") as sent:
        button(card, "Approve").click()
    assert sent.value.post_data_json == {"node": "ship", "reason": "보기 좋음", "digest": digest}

    expect(page.locator(".head .badge")).to_have_text("Complete")
    expect(node(page, "ship")).to_have_attribute("data-status", "passed")
    page.get_by_role("tab", name="Timeline").click()
    expect(page.locator(".lane.critical .name")).to_have_text(["build", "ship"])
    page.get_by_role("tab", name="Revisions").click()
    expect(page.locator(".view")).to_contain_text("보기 좋음")


def test_a_run_is_steered_from_the_keyboard(served, visit):
    graph = {"a": hold("keys"), "b": {"needs": ["a"], "run": "test -e mended"}}
    page = visit(served.start({"nodes": graph}))
    state = page.locator(".head .badge")
    expect(node(page, "a")).to_have_attribute("data-status", "running")
    page.keyboard.press("p")
    expect(state).to_have_text("Running · pausing")
    served.project.touch("keys")
    expect(state).to_have_text("Blocked · paused")
    page.keyboard.press("r")
    expect(state).to_have_text("Failed")

    page.keyboard.press("/")
    for key in ("Tab", "Tab", "Tab", "Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".panel .failure")).to_have_text("exit code 1")
    served.project.touch("mended")
    button(page, "Retry this node").press("Enter")
    button(page.get_by_role("dialog"), "Run again").press("Enter")
    expect(state).to_have_text("Complete")
    page.keyboard.press("Escape")
    expect(page.locator(".panel")).to_have_count(0)


def test_the_inbox_is_answered_on_a_phone_in_the_dark(served, tab):
    asking = served.start("nodes: {release: {approve: Release it}}")
    turn = served.start("nodes: {notes: {turn: Write the notes.}}")
    page = tab(served.url + "/#view=inbox", color_scheme="dark", **PHONE)
    for token in ("wrong", served.token):
        page.get_by_label("Token").fill(token)
        with page.expect_response("**/api/inbox*"):
            button(page, "Open").tap()
        if token == "wrong":
            expect(page.locator("main")).to_contain_text("That token was not accepted.")

    card = page.get_by_role("article", name="Your turn: notes")
    card.get_by_label("Your answer").fill("All is new.")
    button(card, "Submit").tap()
    expect(card).to_have_count(0)
    button(page.get_by_role("article", name="Approval: release"), "Deny").tap()
    assert served.reaches(asking, "FAILED")["reason"] == "denied"
    assert served.reaches(turn, "COMPLETE")["nodes"]["notes"]["output"] == "All is new."

    button(page, "Runs").tap()
    ground = "getComputedStyle(document.body).backgroundColor"
    dark = page.evaluate(ground)
    button(page, "Theme: auto").tap()
    assert page.evaluate(ground) != dark
    page.locator(".runs a").first.tap()
    expect(node(page, "notes")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_markup_and_escapes_stay_text_on_the_page_and_in_the_report(served, visit, tab, tmp_path):
    project = served.project
    project.git("init", "-q")
    project.git("commit", "-qm", "Start", "--allow-empty")
    write = {"run": 'echo "$TEXT" | tee made.txt', "env": {"TEXT": HOSTILE}, "title": HOSTILE}
    write |= {"writes": ["made.txt"], "check": "cat made.txt"}
    ask = {"needs": ["constructor"], "approve": HOSTILE}
    run = served.start({"goal": HOSTILE, "nodes": {"constructor": write, "ask": ask}})
    served.reaches(run, "NEEDS_APPROVAL")

    page = visit(run, "&node=constructor")
    for part in (".head", ".graph", ".request"):
        expect(page.locator(part)).to_contain_text(SPELLED)
    for name in ("Log", "Output", "Evidence", "Diff"):
        page.locator(".panel").get_by_role("tab", name=name).click()
        shown = SPELLED.replace("\\x1b[31m", "") if name in ("Log", "Evidence") else SPELLED
        expect(page.locator(".panel .body")).to_contain_text(shown)
    for name in ("Changes", "Report"):
        page.get_by_role("tab", name=name).click()
        expect(page.locator(".view")).to_contain_text(SPELLED)
    assert page.locator(".stage img").count() == 0

    with page.expect_download() as saving:
        button(page, "Save as HTML").click()
    saving.value.save_as(saved := tmp_path / "report.html")
    assert not re.search("\x1b|\u202e|<img", saved.read_text())
    report = tab(saved.as_uri(), offline=True)
    expect(node(report, "constructor")).to_contain_text(SPELLED)
    expect(node(report, "ask")).to_have_attribute("data-status", "waiting")
    expect(report.locator(".lane.critical .name")).to_have_text(["constructor", "ask"])
    expect(report.locator(".diff .added")).to_have_text(f"+{SPELLED}")


def test_a_200_mb_log_opens_at_its_tail_and_little_of_it_is_fetched(served, visit):
    run = served.start("nodes: {a: echo FIRST}")
    served.reaches(run, "COMPLETE")
    with open(served.get(f"{run}/logs")[0]["stdout"], "r+b") as log:
        log.seek(200_000_000)
        log.write(b"".join(b"line %d\n" % number for number in range(20_000)))

    page = visit(run, "&node=a")
    text = page.get_by_label("stdout")
    expect(text).to_contain_text("line 19999\n")
    until(lambda: text.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2)
    fetched = "performance.getEntriesByType('resource').reduce((n, r) => n + r.encodedBodySize, 0)"
    assert page.evaluate(fetched) < 1 << 20
    button(page, "Earlier").click()
    expect(text).to_contain_text("line 9000\n")
    lines = text.text_content().splitlines()[1:]
    assert lines == [f"line {number}" for number in range(20_000 - len(lines), 20_000)]


def test_a_thousand_nodes_are_drawn_once_and_then_only_coloured(served, visit):
    nodes = {"n0": {"approve": "Go"}} | {f"n{i}": {"needs": [f"n{i - 1}"]} for i in range(1, 1000)}
    run = served.start({"nodes": nodes})
    page = visit(run)
    expect(page.locator(".node")).to_have_count(1000)
    last = node(page, "n999").element_handle()
    served.post(f"{run}/approve", node="n0")
    expect(page.locator('.node[data-status="passed"]')).to_have_count(1000)
    assert last.evaluate("button => button.isConnected")
    page.get_by_label("Find a node").fill("n998")
    page.keyboard.press("Enter")
    expect(node(page, "n998")).to_be_in_viewport()


def test_a_failed_once_node_runs_again_only_on_a_persons_word(served, visit):
    graph = {"pay": {"run": "echo x >> paid; test $(wc -l < paid) = 2", "effect": "once"}}
    page = visit(served.start({"nodes": graph}))
    button(page, "Resolve").click()
    page.get_by_label("What happened").select_option("no")
    button(page.get_by_role("dialog"), "Resolve").click()
    expect(page.locator(".head .badge")).to_have_text("Complete")
    assert served.project.lines("paid") == ["x", "x"]


def test_a_question_a_blocked_gate_and_a_spent_limit_are_answered(served, visit):
    # The signal lies outside the workspace, which this agent may only read.
    script = f"""case $PITON_NODE:$(cat) in
        ask:*port-8080*) {hold("../answered")}; echo Done;;
        ask:*) echo 'BLOCKED: Which port?';;
        *the-spec*) echo accept;;
        *) echo '{{"verdict": "blocked", "reasons": ["No spec"]}}';;
    esac"""
    config = served.project.home / ".config/piton/config.toml"
    config.parent.mkdir(parents=True, exist_ok=True)
    command = json.dumps(["sh", "-c", script])
    config.write_text(f'[agents.asking]\nbackend = "command"\ncommand = {command}\n')
    graph = {"ask": {"agent": "Work"}, "judge": {"needs": ["ask"], "gate": "Good?"}}
    graph["last"] = {"needs": ["judge"], "run": "true"}
    run = served.start({"nodes": graph, "limits": {"nodes": 2}}, agent="asking")
    served.reaches(run, "BLOCKED")
    page = visit(run, "&node=ask")
    verbs = page.locator(".head .buttons button")

    def answer(card, text):
        page.get_by_role("article", name=card).get_by_role("textbox").fill(text)
        button(page.get_by_role("article", name=card), "Send").click()

    expect(verbs).to_have_text(["Cancel"])
    answer("Question: ask", "port-8080")

    # This backend takes no message while it runs.
    button(page, "Send a message").click()
    page.get_by_label("Message").fill("Worth keeping")
    button(page.get_by_role("dialog"), "Send").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot take a message")
    button(page, "Send a message").click()
    expect(page.get_by_label("Message")).to_have_value("Worth keeping")
    button(page, "Go back").click()
    button(page, "Dismiss").click()
    served.project.touch("../answered")

    answer("The gate is blocked: judge", "the-spec")
    expect(verbs).to_have_text(["Raise limits", "Cancel"])
    button(page, "Raise limits").click()
    page.get_by_label("nodes", exact=True).fill("3")
    button(page, "Go on").click()
    expect(page.locator(".head .badge")).to_have_text("Complete")


def test_an_approval_of_changed_files_is_refused_and_asked_again_with_the_change(project, tab):
    project.graph("""
        nodes:
          fix: {run: echo fixed > app.txt, writes: [app.txt], check: test -s app.txt}
          ship: {needs: [fix], run: echo shipped, access: external}
    """)
    project.git("init", "-q")
    project.run(code=3)
    served = Served(project)
    page = tab(f"{served.told['link']}&run=last")
    card = page.get_by_role("article", name="Approval: ship")
    expect(card).to_contain_text("passed — fix (check) test -s app.txt")
    project.write("app.txt", "reverted\n")
    button(card, "Approve").click()
    expect(card).to_contain_text("Changed outside this run since the last request" + "app.txt")
    expect(node(page, "fix/check")).to_have_attribute("data-status", "passed")
    button(card, "Approve").click()
    expect(page.locator(".head .badge")).to_have_text("Complete")
    page.get_by_role("tab", name="Timeline").click()
    expect(page.locator(".view")).to_contain_text("fix/check")


def test_an_expired_approval_cannot_be_answered(served, visit):
    page = visit(served.start({"nodes": {"ask": {"approve": "Go on?", "timeout": "2s"}}}))
    card = page.get_by_role("article", name="Approval: ask")
    expect(card).to_contain_text("expired")
    expect(button(card, "Approve")).to_be_hidden()
    button(card, "Resume").click()
    expect(page.locator(".head .badge")).to_contain_text("Failed")


def test_a_signal_is_sent_from_its_card(served, visit):
    run = served.start("nodes: {signed: {wait: signal}}")
    card = visit(run).get_by_role("article", name="Signal: signed")
    card.get_by_label("Value").fill("v2")
    button(card, "Send").click()
    assert served.reaches(run, "COMPLETE")["nodes"]["signed"]["output"] == "v2"
