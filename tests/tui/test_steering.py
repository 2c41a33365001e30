"""The keys that decide, on real runs."""

from support.project import hold, until
from support.scripted_agent import prompts, script

from piton.control.inbox import request_outcome
from piton.control.project import Project


def events(project, kind):
    return [event for event in project.json("journal", "last") if event["event"] == kind]


def test_watch_a_live_run_approve_and_see_it_complete(project, inspect):
    project.write("price.txt", "one\n")
    project.graph(f"""
        nodes:
          edit:
            run: echo working; {hold("../go")}; echo two > price.txt
            writes: [price.txt]
            timeout: 10m
          ship:
            needs: [edit]
            run: echo "shipped $(cat price.txt)" >> ../shipped
            access: destructive
            targets: [the shop]
    """)
    project.git("init", "-q")
    project.run("--detach")

    @inspect
    async def _(user):
        await user.row("edit", "running", "left")
        await user.row("│", "working")
        (project.path.parent / "go").touch()
        await user.sees("NEEDS_APPROVAL")
        command = 'echo "shipped $(cat price.txt)" >> ../shipped'
        await user.decide("a", command, "the shop", "-one", "+two", typed="좋아요 好 よし")
        await user.sees("COMPLETE")

    assert project.lines("../shipped") == ["shipped two"]
    (answer,) = events(project, "answered")
    assert answer["by"] == {"name": "tester", "channel": "tui", "reason": "좋아요 好 よし"}


def test_an_answer_is_only_for_the_request_that_was_read(project, inspect):
    project.graph("nodes: {ship: {run: touch first, access: external}}")
    project.run(code=3)

    @inspect
    async def _(user):
        await user.sees("NEEDS_APPROVAL")
        await user.press("a")
        await user.sees("Approve ship?", "touch first")
        project.graph("nodes: {ship: {run: touch second, access: external}}")
        project.run("--amend", code=3)
        await user.press("enter")
        await user.sees("has changed")
        await user.press("a")
        await user.sees("Approve ship?", "touch second")
        await user.press("escape")
        assert not events(project, "answered")
        await user.decide("d", "Deny ship?", typed="no")
        await user.sees("FAILED (denied)", "denied by tester: no")

    assert not list(project.path.glob("[fs]*"))


def test_pause_step_resume_retry_and_cancel(project, inspect):
    project.graph(f"""
        nodes:
          a: {hold("go")}
          b: {{needs: [a], run: echo b >> trace.txt}}
          c: {{needs: [b], run: echo c >> trace.txt; test -e mended}}
          d: {{needs: [c], run: "{hold("never")}"}}
          tidy: {{needs: [d], join: always, if: "nodes.c.status == 'passed'", run: touch tidied}}
    """)
    project.run("--detach")

    @inspect
    async def _(user):
        await user.row("a", "running")
        await user.press("p")
        await user.sees("Paused.")
        project.touch("go")
        await user.sees("BLOCKED (paused)")
        assert project.lines() == []
        await user.press("s")
        await user.row("b", "passed")
        await user.sees("BLOCKED (paused)")
        assert project.lines() == ["b"]
        # The r key, with a Korean input method on.
        await user.press("ㄱ")
        await user.sees("FAILED (node_failed)")
        project.touch("mended")
        await user.decide("t", "c: it failed")
        await user.row("d", "running")
        await user.decide("x", "Cancel the run")
        await user.sees("FAILED (cancelled)")
        await user.press("a")
        await user.sees("no node is waiting for that")

    assert project.lines() == ["b", "c", "c"] and (project.path / "tidied").exists()


def test_answer_an_agent_resolve_a_doubt_and_leave_the_run_going(project, inspect):
    script(project, ask=["BLOCKED: Which colour?", {"say": "Blue.", "report": {"cost_usd": 0.25}}])
    project.graph(f"""
        nodes:
          ask: {{agent: Paint it}}
          pay: {{needs: [ask], run: "{hold("never")}", effect: once, timeout: 100ms}}
          mail: {{needs: [pay], run: "test -e tried || ! touch tried", effect: once}}
          rest: {{needs: [mail], run: "{hold("go")}"}}
    """)
    project.run(code=4)

    @inspect
    async def _(user):
        await user.sees("m message")
        await user.decide("m", "Which colour?", typed="青")
        await user.row("ask", "passed", "$0.25")
        await user.sees("o resolve")
        await user.press("o")
        await user.sees("It happened", "Run it again")
        await user.press("tab", "enter")
        await user.sees("FAILED", "o resolve")
        await user.press("o")
        await user.sees("Resolve mail")
        await user.press("tab", "tab", "enter")
        await user.row("rest", "running")
        await user.press("q")

    assert "青" in prompts(project, "ask")[-1]
    project.touch("go")
    until(lambda: project.status()["state"] == "COMPLETE")


def test_a_verb_that_has_no_key_is_typed(project, inspect):
    project.graph("nodes: {a: echo once >> ran}")
    project.run()

    @inspect
    async def _(user):
        await user.sees("COMPLETE")
        await user.decide("colon", "rewind", typed="rewnd node=a")
        await user.sees('Did you mean "rewind"')
        await user.decide("colon", typed="rewind node=a restart=true")
        await user.until(lambda: project.lines("ran") == ["once", "once"])


def test_revise_overrule_and_pick_a_candidate(project, inspect):
    steps = {f"tune[{n}]": [{"sh": f"echo take-{n} > t.txt"}] for n in (1, 2)}
    write = [{"say": "Done.", "report": {"cost_usd": 0.25}}]
    script(project, steps, write=write, review=[{"verdict": "revise", "reasons": ["[b]Thin"]}])
    project.graph("""
        nodes:
          write: {agent: Write it}
          review: {needs: [write], gate: Good?, back: {to: write, max: 0}}
          tune: {needs: [review], agent: Tune it, writes: [t.txt], best_of: 2, pick: person}
          ok: {needs: [tune], approve: Ship?}
    """)
    project.git("init", "-q")
    project.run(code=1)

    @inspect
    async def _(user):
        await user.sees("Press v to send the work back. Press a to overrule the gate.")
        await user.decide("v", "Revise review?", "[b]Thin", "What write should", typed="more")
        await user.row("write", "passed", "$0.50")
        await user.row("review", "failed", "round", "2;")
        await user.decide("a", "Overrule review?", "it was sent back with", typed="fine")
        await user.sees("overruled by", "BLOCKED (question)")
        await user.decide("m", "+take-1", "+take-2", "choices: 1, 2", typed="2")
        await user.sees("NEEDS_APPROVAL", "tune[2] won")
        await user.press("home", "down", "down")
        await user.sees("tune[2] won: a person chose it.")
        await user.row("1", "passed", "scripted", "t.txt")
        await user.press("6")
        await user.sees("candidate 2 (won)", "+take-2")
        await user.decide("v", "Revise ok?", "What tune should", typed="faster")
        await user.until(lambda: len(prompts(project, "tune[1]")) == 2)

    assert "more" in prompts(project, "write")[-1] and "faster" in prompts(project, "tune[1]")[-1]


def test_overrule_a_blocked_gate_and_revise_the_complete_run(project, inspect):
    script(project, write=["Done."], review=[{"verdict": "blocked", "reasons": ["No spec"]}])
    project.graph("nodes: {write: {agent: Write it}, review: {needs: [write], gate: Good?}}")
    project.run(code=4)
    run, digests = Project(project.path).find("last"), []

    @inspect
    async def _(user):
        await user.sees("or a to overrule it")
        digests.append(run.pending()[0].digest)
        await user.decide("a", "Overrule review?", "No spec", typed="ok")
        await user.sees("COMPLETE", "v revise")
        await user.decide("v", "Revise the finished work?", typed="one")
        await user.sees("BLOCKED (verdict)")
        digests.append(run.pending()[0].digest)
        await user.decide("v", "Revise review?", "it was sent back with", typed="two")
        await user.until(lambda: len(prompts(project, "write")) == 3)

    # This is what the page tells someone who still has those two requests on screen.
    overruled, revised = (request_outcome(run, "review", digest).answer for digest in digests)
    assert (overruled.verb, overruled.reason) == ("overrule", "ok")
    assert (revised.verb, revised.text) == ("revise", "write: two")


def test_ask_signal_and_wait(project, inspect):
    project.graph("""
        nodes:
          size: {ask: How many?, schema: {type: integer}, default: 1, timeout: 1d}
          signed: {needs: [size], wait: signal}
          soak: {needs: [signed], wait: 2h}
    """)
    project.run(code=4)

    @inspect
    async def _(user):
        await user.sees("How many?", "as JSON that meets", "it takes 1")
        await user.press("down")
        await user.sees("Press m to send its signal now")
        await user.decide("m", "To signed", typed="ok")
        await user.sees("Its signal came early, and is kept. ok")
        await user.press("up")
        await user.decide("m", "To size", typed="12x")
        await user.sees('the answer to "size"')
        # What was refused is still there to be corrected.
        await user.decide("m", "12x", typed=["backspace"])
        await user.row("◷", "soak", "until")
        await user.row("●", "graph")

    nodes = project.status()["nodes"]
    assert (nodes["size"]["output"], nodes["signed"]["output"]) == (12, "ok")
