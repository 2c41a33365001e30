"""Revising, overruling, answering and picking on the page, in a browser."""

import re
import subprocess

from playwright.sync_api import expect
from support.agent_programs import use_agent
from support.model_server import Say, Write, model  # noqa: F401
from support.page import PHONE, address, button, node
from support.scripted_agent import prompts, script
from support.served import Served

MARKUP = "<img src=x onerror=alert(1)>"


def comment(card, place, text):
    button(card, f"Comment on {place}").click()
    card.page.keyboard.type(text)


def test_comments_on_lines_survive_redraws_and_reach_a_real_agent(project, model, tab):  # noqa: F811
    project.write("notes.txt", "old\n")
    project.git("init", "-q")
    use_agent(project, model, "claude")
    model.script(Write(project.path / "a.txt", "one\ntwo\n"), Say("Wrote a"))
    model.script(Write(project.path / "b.txt", "more\n"), Say("Wrote b"), Say("Nothing to do"))
    served = Served(project)
    run = served.start("""
        nodes:
          write: {agent: Write two words., writes: [a.txt, b.txt]}
          stamp:
            needs: [write]
            run: echo top >> .git/runs; (cat .git/runs; echo new) > notes.txt
          ok: {needs: [stamp], approve: Good?}
    """)
    page = tab(address(served, run), viewport={"width": 1280, "height": 800})
    card = page.get_by_role("article", name="Approval: ok")
    button(card, "Revise").click()
    expect(page.get_by_role("alert")).to_contain_text("Say what should change")
    comment(card, "a.txt:2", f"Say 둘 {MARKUP}")
    comment(card, "notes.txt:1 (removed)", "Keep this")
    page.reload()
    comment(card, "notes.txt:2", "Too ne")

    # The request is replaced, and a line is put in above the one that is being commented on.
    served.post(f"{run}/rewind", node="stamp", by="ann")
    expect(card).to_contain_text("replaces an earlier one")
    moved = card.get_by_label("Your comment on notes.txt:3")
    expect(moved).to_have_value("Too ne")
    card.get_by_label("Only what changed since").check()
    expect(card.locator(".comment")).to_have_count(3)
    moved.fill("Too new")
    button(card, "Approve").click()
    expect(page.get_by_role("dialog")).to_contain_text("Only Revise sends your 3 comments")
    button(page, "Go back").click()
    card.get_by_label("what should change").fill("Nearly")
    button(card, "Revise").click()

    expect(card).to_contain_text("It was sent back with")
    said = model.requests[-1].text
    for part in ("Nearly", f"a.txt:2: Say 둘 {MARKUP}", "notes.txt:3: Too new"):
        assert part in said
    assert re.search(r"notes\.txt:1 \(a line that was removed.*: Keep this", said)
    expect(card).to_contain_text(MARKUP)
    expect(card.locator(".comment")).to_have_count(0)
    expect(card.locator("details[open] summary code")).to_have_text(["b.txt", "notes.txt"])
    button(card, "Approve").click()

    button(page.locator(".head"), "Revise").click()
    finished = page.get_by_role("article", name="Revise the finished work")
    comment(finished, "b.txt:1", "An afterthought")
    button(finished, "Revise").click()
    expect(card).to_contain_text("b.txt:1: An afterthought")
    assert "b.txt:1: An afterthought" in model.requests[-1].text


def test_a_spent_loop_is_revised_then_overruled_and_a_person_picks(project, tab):
    refusal = {"verdict": "revise", "reasons": [f"Too short {MARKUP}"]}
    candidates = {
        "tune[1]": [{"sh": "echo quick > t.txt", "report": {"cost_usd": 0.25}}],
        "tune[2]": [{"sh": "echo careful > t.txt", "say": "Took care."}],
        "tune[3]": [{"sh": "echo bad > t.txt"}],
    }
    script(project, candidates, code=["Done."], docs=["Done."], review=[refusal])
    project.git("init", "-q")
    served = Served(project)
    run = served.start("""
        nodes:
          code: {agent: Code it}
          docs: {agent: Describe it}
          review: {needs: [code, docs], gate: Good?, back: {to: code, max: 0}}
          tune: {needs: [review], agent: Tune it, writes: [t.txt], check: grep -v bad t.txt,
                 best_of: 3, pick: person}
    """)
    page = tab(address(served, run), viewport={"width": 1280, "height": 800})
    card = page.get_by_role("article", name="Not accepted: review")
    expect(card).to_contain_text(f"Too short {MARKUP}")
    card.get_by_role("checkbox", name="docs").uncheck()
    card.get_by_role("textbox").fill("Make it longer")
    button(card, "Revise").click()
    expect(card).to_contain_text("It was sent back withMake it longer")
    assert "Make it longer" in prompts(project, "code")[-1] and len(prompts(project, "docs")) == 1
    card.get_by_role("textbox").fill("Short is fine")
    button(card, "Overrule").click()
    button(page.get_by_role("dialog"), "Overrule").click()
    expect(node(page, "review")).to_contain_text("overruled by tester")
    expect(node(page, "review")).not_to_contain_text("accept")

    pick = page.get_by_role("article", name="Question: tune/pick")
    expect(pick.locator(".candidate .badge")).to_have_text(["passed", "passed", "failed"])
    expect(pick.locator(".choices button")).to_have_text(["Keep 1", "Keep 2"])
    button(pick, "Compare the patches").click()
    expect(pick.locator(".added")).to_contain_text(["+quick", "+careful"])
    button(pick, "Shrink").click()
    button(pick, "Keep 2").click()
    expect(page.locator(".head .badge")).to_have_text("Complete")
    expect(page.locator(".head button")).to_have_text(["Revise"])
    node(page, "tune").click()
    expect(page.locator(".panel")).to_contain_text("Candidate 2 won: a person chose it.")
    expect(page.locator(".candidate").first).to_contain_text("$0.25")
    assert project.lines("t.txt") == ["careful"]
    assert "Short is fine" in served.get(f"{run}/report.md").decode()


def test_questions_signals_and_waits_of_a_partial_run_on_a_phone(served, visit):
    nodes = {
        "where": {
            "ask": "Which region?",
            "choices": ["eu", MARKUP],
            "default": "eu",
            "timeout": "1d",
        },
        "size": {"ask": "How many?", "schema": {"type": "object", "required": ["n"]}},
        "first": {"wait": "signal"},
        "early": {"needs": ["where", "size", "first"], "wait": "signal"},
        "broken": "false",
        "either": {"needs": ["early", "broken"], "join": "some"},
        "soak": {"needs": ["either"], "wait": "2h"},
        "ci": {"needs": ["either"], "wait": {"check": "false", "every": "1h"}},
        "other": "true",
    }
    run = served.start({"nodes": nodes}, only=["soak", "ci"])
    page = visit(run, "&node=early", **PHONE)
    button(page, "Signal it now").click()
    page.get_by_role("dialog").get_by_label("Value").fill("ahead")
    button(page.get_by_role("dialog"), "Send").click()
    expect(page.locator(".panel")).to_contain_text("came early, and is kept: ahead")
    button(page, "Close the node").click()
    expect(page.locator(".head .badge")).to_have_text("Blocked · question · partial")

    where = page.get_by_role("article", name="Question: where")
    expect(where).to_contain_text(re.compile(r"takes its default in 2[34]h.*Default: eu"))
    button(where, MARKUP).click()
    expect(page.get_by_role("article")).to_have_count(2)
    size = page.get_by_role("article", name="Question: size")
    size.get_by_label("Your answer, as JSON").fill("{}")
    button(size, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text('"n"')
    expect(size.get_by_role("textbox")).to_have_value("{}")
    button(page, "Dismiss").click()
    size.get_by_role("textbox").fill('{"n": 3}')
    button(size, "Send").click()
    expect(page.get_by_role("article")).to_have_count(1)
    served.post(f"{run}/send", node="first", text="go", by="ann")
    expect(page.get_by_role("article")).to_contain_text(re.compile("Answered by ann, .*: go"))

    expect(node(page, "soak")).to_contain_text(re.compile("until .*, in [12]h"))
    expect(node(page, "ci")).to_contain_text("checks again in")
    expect(node(page, "broken")).to_contain_text("tolerated")
    outputs = [served.get(f"{run}/output", node=name) for name in ("where", "size", "early")]
    assert outputs == [MARKUP, {"n": 3}, "ahead"]
    node(page, "ci").click()
    expect(page.locator(".panel")).to_contain_text("It waits for its check to pass")
    served.post(f"{run}/cancel")
    expect(page.locator(".runs a[aria-current]")).to_contain_text("cancelled · partial")


def test_a_cache_hit_a_plan_and_a_takeover_say_what_they_are(project, tab):
    script(project, plan=["nodes: {part: {run: echo planned, access: read}}"])
    build = {"run": "cat in.txt", "reads": ["in.txt"], "cache": True}
    project.write("in.txt", "built\n")
    project.git("init", "-q")
    served = Served(project)
    first = served.start({"nodes": {"build": build}})
    served.reaches(first, "COMPLETE")
    plan = {"needs": ["build"], "agent": "Plan it"}
    work = {"needs": ["plan"], "graph": {"from": "plan"}, "access": "read"}
    run = served.start({"nodes": {"build": build, "plan": plan, "work": work}})
    page = tab(address(served, run, "&node=build"))
    expect(node(page, "build")).to_contain_text("from the cache")
    expect(page.locator(".panel .note a")).to_have_text(first.removeprefix("runs/"))
    card = page.get_by_role("article", name="Approval: work")
    expect(card).to_contain_text(re.compile("The plan.*run: echo planned", re.DOTALL))

    served.reaches(run, "NEEDS_APPROVAL")
    project.start("takeover", "plan", "--shell", stdin=subprocess.PIPE)
    expect(node(page, "plan")).to_contain_text("taken over by tester")
    node(page, "plan").click()
    expect(page.locator(".panel")).to_contain_text("tester has taken it over")
    expect(button(page, "Send a message")).to_have_count(0)
