"""`piton report`."""

import re

from markdown_it import MarkdownIt
from support.scripted_agent import script


def headings(markdown):
    return re.findall(r"^## (.*)", markdown, re.MULTILINE)


def kinds(notes):
    return {note["kind"]: note["nodes"] for note in notes}


def test_a_complete_run_is_accounted_for(project, repository):
    paid = {"tokens": 10, "cost_usd": 0.25, "model": "m-1"}
    script(
        project,
        fix=[{"sh": f"echo {text} > src/a.txt", "report": paid} for text in ("bad", "ok", "ok2")],
        review=[{"say": {"verdict": v, "reasons": [f"{v}!"]}} for v in ("revise", "accept")],
    )
    project.graph("""
        goal: It is fixed
        verify: test
        criteria: [{claim: It says ok, check: grep ok src/a.txt}]
        nodes:
          fix: {agent: Fix, writes: [src/**], check: grep ok src/a.txt, attempts: 2}
          test: {needs: [fix], run: echo 12 passed}
          review: {needs: [test], gate: Judge, back: {to: fix}}
          never: {if: "false", run: "true"}
          ship: {needs: [review], run: [echo, "${{ nodes.test.output }}"], access: external}
    """)
    project.run(code=3)
    [todo] = project.json("report", "last")["next"]
    project.piton(*todo["commands"][0].split()[1:], "--as", "kim", "--reason", "agreed")

    report = project.json("report", "last")
    assert (report["state"], report["next"]) == ("COMPLETE", [])
    assert [(step["node"], step["round"], step["replaced"]) for step in report["path"]] == [
        *((node, round, round == 1) for round in (1, 2) for node in ("fix", "test", "review")),
        ("ship", 1, False),
        ("criteria[1]", 1, False),
    ]
    assert [proof["node"] for proof in report["verification"]] == ["test", "criteria[1]"]
    assert project.git("show", f"{report['verification'][0]['tree']}:src/a.txt") == "ok2"
    assert [fact["kind"] for fact in report["evidence"]] == ["check", "verify", "criterion"]
    first, second = report["changes"]
    assert "-old\n+ok\n" in first["diff"] and "-ok\n+ok2\n" in second["diff"]
    project.git("apply", "--reverse", second["patch"])
    [action] = report["actions"]
    assert action["command"] == "echo '12 passed'"
    assert (action["outcome"], action["allowed_by"]) == ("done", "kim")
    assert [(one["verb"], one["reason"]) for one in report["decisions"]] == [("approve", "agreed")]
    assert [(one["node"], one["cause"]) for one in report["unresolved"]] == [("never", "never")]
    assert [one["kind"] for one in report["recoveries"]] == ["attempt", "loop"]
    cost = report["cost"]
    assert (cost["cost_usd"], cost["known_usd"], cost["tokens"]) == (None, 0.75, 30)
    assert cost["models"][0] == {"model": "m-1", "launches": 3, "tokens": 30, "cost_usd": 0.75}
    assert list(kinds(report["uncertainty"])) == ["cost"]
    assert report["head"] in project.piton("audit", "last").text

    english = project.piton("report", "last").stdout
    assert len(headings(english)) == 11
    for part in ("+ok2", "revise!", "unknown (at least $0.75)", report["head"]):
        assert part in english
    korean = project.piton("report", "last", "--language", "ko").stdout
    assert len(headings(korean)) == 11 and not re.search("[a-z]", "".join(headings(korean)))


def test_a_failed_run_gives_causes_doubts_and_next_steps(project):
    script(project, think=["It is fine."])
    config = project.path / ".piton/config.toml"
    config.write_text('language = "ko"\n' + config.read_text())
    project.graph("""
        nodes:
          think: {agent: Think}
          build: {run: echo 1 > app, produces: [app]}
          extra: {run: "false", optional: true}
          pay: {run: echo declined; exit 3, access: external}
          mail: {needs: [pay], run: "true"}
          file: {needs: [mail], run: "true"}
    """)
    root = ("--runs-root", str(project.home / "runs"))
    project.run("--allow", "pay", *root, code=1)
    project.write("app", "2")
    report = project.json("report", "last", *root)
    causes = {one["node"]: one["cause"] for one in report["unresolved"]}
    assert causes == {"extra": None, "pay": None, "mail": "pay", "file": "pay"}
    assert kinds(report["uncertainty"]) == {
        "unchecked_claim": ["think"],
        "unchecked_scope": ["think"],
        "tolerated": ["extra"],
        "effect": ["pay"],
        "changed_evidence": ["build"],
        "cost": [],
    }
    assert all(command.endswith(" ".join(root)) for command in report["next"][0]["commands"])
    markdown = project.piton("report", "last", *root).stdout
    assert "남은 불확실성" in headings(markdown) and "declined" in markdown


def test_what_others_wrote_stays_text(project):
    project.write("loud", "```\n# Forged\n\x1b[2J<script>x</script>\n")
    project.graph(r"""
        language: en
        goal: "<b>bold</b> [link](x) ![i](x) *star*\n## Forged"
        criteria: [{claim: "a | b\n| c |", check: "echo `echo a` | cat loud; false"}]
        nodes: {a: "true"}
    """)
    project.run(code=1)
    markdown = project.piton("report", "last").stdout
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    assert not re.search(r"<(b|a|img|em|script)\b|<h\d>Forged|\x1b", page)
    assert "<td>a | b ⏎ | c |</td>" in page
    assert "<code>echo `echo a` | cat loud; false</code>" in page


def test_an_isolated_run_names_its_branch_until_the_work_is_taken(project, repository):
    project.graph("""
        isolation: run
        nodes: {fix: {run: [touch, "src/a`\\nb"], writes: [src/**]}}
    """)
    project.run("--run-id", "r")
    text = project.piton("report").stdout
    assert "git merge piton/r" in text and r"`src/a\x60\nb`" in text
    project.git("merge", "piton/r")
    assert project.json("report")["next"] == []


def test_a_failed_once_node_is_to_be_resolved_not_retried(project):
    project.graph("nodes: {ship: {run: 'false', effect: once}}")
    project.run(code=1)
    assert kinds(project.json("report")["next"]) == {"reconcile": ["ship"]}
