"""What the inspector shows, for large runs, large logs and awkward text."""

import os
import pty
import select
import sqlite3

import psutil
from rich.cells import cell_len
from support.project import hold
from support.scripted_agent import script

from piton.tui import lines


def test_runs_are_grouped_by_caller_and_a_damaged_one_says_so(project, inspect):
    @inspect
    async def _(user):
        await user.sees("There are no runs here yet")
        await user.press("a", "t", "down", "right", "n", "2", "]")
        for name, caller in (("old", "cron"), ("new", "claude-code"), ("broken", "cron")):
            project.write(f"{name}.yaml", "nodes: {a: 'true', b: 'true'}")
            project.piton("run", f"{name}.yaml", "--run-id", name, env={"PITON_CALLER": caller})
        db = sqlite3.connect(project.path / ".piton/runs/broken/journal.db")
        with db:
            db.execute("DELETE FROM head")
        db.close()
        await user.sees("claude-code", "damaged")
        sidebar = [words for row in user.rows[1:-2] if (words := row[1:30].split()[:3])]
        assert sidebar == [
            *(["damaged"], ["!", "broken", sidebar[1][2]]),
            *(["claude-code"], ["✓", "new", "2/2"]),
            *(["cron"], ["✓", "old", "2/2"]),
        ]
        await user.sees("it has no head")
        await user.press("right", "right")
        await user.row("COMPLETE", "old")
        await user.press("?")
        await user.sees("Enlarge the detail pane")


def test_the_pane_has_prompt_log_output_evidence_and_diff(project, inspect):
    steps = [{"sh": f"echo {word} > a.txt", "say": f"Wrote {word}."} for word in ("bad", "good")]
    script(project, fix=steps)
    project.graph("""
        nodes:
          fix: {agent: Mend the ladder, writes: [a.txt], check: grep -c good a.txt, attempts: 2}
    """)
    project.git("init", "-q")
    project.run()

    @inspect
    async def _(user):
        await user.row("fix", "agent", "passed", "2")
        await user.press("2")
        await user.sees("Wrote good.")
        await user.press("enter", "3")
        await user.sees("Mend the ladder", "2/2")
        await user.press("[")
        await user.sees("Mend the ladder", "1/2")
        await user.press("4")
        await user.row("│", "Wrote", "good.")
        await user.press("5")
        await user.row("✓", "check", "grep", "exit", "0")
        await user.press("6")
        await user.sees("+good")


def test_the_summary_has_an_items_value_and_each_earlier_round(project, inspect):
    project.graph("""
        nodes:
          make: echo x >> made; echo lines=$(grep -c x made)
          judge: {needs: [make], run: 'test $(grep -c x made) = 2', back: {to: make, max: 1}}
          test: {needs: [judge], for_each: [{os: plan9, bits: [32]}], run: 'false'}
    """)
    project.run(code=1)

    @inspect
    async def _(user):
        await user.row("FAILED")
        await user.press("end")
        await user.sees('{"os": "plan9", "bits": [32]}')
        await user.press("home")
        await user.row("output", "lines=2")
        await user.press("[")
        await user.row("output", "lines=1")


def test_a_finished_repair_and_a_removed_node_open(project, inspect):
    build = "build: {run: test -e built, repair: {run: echo mending; touch built}}"
    project.graph(f"nodes: {{old: echo from-old, {build}, ok: {{needs: [build], approve: Go?}}}}")
    project.run(code=3)
    project.graph(f"nodes: {{{build}, ok: {{needs: [build], approve: Go?}}}}")
    project.run("--amend", code=3)

    @inspect
    async def _(user):
        await user.sees("─ ok ─")
        await user.press("home", "down", "2")
        await user.sees("─ build/repair ─", "mending")
        await user.press("down", "1")
        await user.sees("─ old ─", "This node is no longer part of the run.", "from-old")


def test_markup_and_escapes_stay_text_and_wide_text_lines_up(project, inspect):
    project.graph(r"""
        name: "[b]번역[/]"
        nodes:
          say:
            title: "[@click=app.quit]title[/]\e[2J"
            run: printf '[red]log[/red] \033[31m <script>\377'
          each: {for_each: [한국어, 日本語, 中文字, latin], run: "true"}
          ask: {needs: [say, each], approve: "[bold]sure?[/bad]\e[H\u202e"}
    """)
    project.run(code=3, env={"PITON_CALLER": "[i]me\x1b[5m"})
    log = r"[red]log[/red] \x1b[31m <script>�"

    @inspect
    async def _(user):
        await user.sees("[b]번역[/]", r"[i]me\x1b[5m", "[@click=app.quit]title")
        await user.sees(r"[bold]sure?[/bad]\x1b[H\u202e", "each[日本語]")
        assert all(row.isprintable() and cell_len(row) == 120 for row in user.rows)
        await user.row("✓", "each[latin]")
        table = [row for row in user.rows if "✓" in row and "passed" in row]
        columns = [cell_len(row.partition("passed")[0]) for row in table]
        assert len(columns) == 6 and len(set(columns)) == 1
        await user.decide("d", r"[bold]sure?[/bad]\x1b[H\u202e", log, typed="[/x]")
        await user.sees("denied by tester: [/x]")
        await user.press("home")
        await user.sees(r"[@click=app.quit]title[/]\x1b[2J")
        await user.press("2")
        await user.sees("[red]log[/red]  <script>�")  # In a log, the code becomes a colour.
        await user.press("/", *"日本")
        await user.until(lambda: "each[latin]" not in user.screen)
        await user.row("each[日本語]", "passed")
        await user.pilot.resize_terminal(61, 20)
        await user.until(lambda: all(cell_len(row) == 61 for row in user.rows))


def test_a_run_of_1000_nodes_costs_only_the_rows_in_view(project, inspect, monkeypatch):
    joins = "".join(f"  n{i}: {{needs: [first]}}\n" for i in range(999))
    project.graph(f"nodes:\n  first: {hold('go')}\n{joins}")
    project.run("--detach")
    drawn, draw = set(), lines.node_line
    monkeypatch.setattr(lines, "node_line", lambda r, *rest: drawn.add(r.node.id) or draw(r, *rest))

    @inspect
    async def _(user):
        await user.row("first", "running")
        await user.press("end")
        await user.row("n998", "pending")
        project.touch("go")
        await user.row("n998", "passed")
        await user.sees("1000/1000")
        # Keys that come faster than the screen is drawn all count.
        for key in ("up", "up", "3"):
            user.app.simulate_key(key)
        await user.sees("─ n996 ─", "This node has no prompt.")
        assert len(drawn) < 100 and len(user.app.query("*")) < 30


def test_a_log_of_200_mb_opens_at_its_tail_and_is_read_a_page_at_a_time(project, inspect):
    project.graph(f"nodes:\n  talk: {hold('go')}")
    project.run("--detach")

    @inspect
    async def _(user):
        await user.row("talk", "running")
        (launch,) = project.json("logs", "last")
        os.makedirs(os.path.dirname(launch["stdout_file"]), exist_ok=True)
        before = psutil.Process().io_counters().read_chars
        with open(launch["stdout_file"], "wb", buffering=0) as log:
            log.write(b"the first line\n" + (b"-" * 70 + b"\n") * 1000)
            log.seek(200_000_000)
            log.write(b"".join(b"line %05d %b\n" % (n, b"." * 52) for n in range(2000)))
            await user.sees("line 01999")
            log.write(b"a live line\n")
            await user.sees("a live line")
            await user.press("enter", "pageup")
            await user.until(lambda: "a live line" not in user.screen)
            # What is being read stays still while the log grows.
            reading = user.rows[8:30]
            log.write(b"more\n" * 10 + b"the last line\n")
            await user.until(lambda: user.app.selection.span)
            await user.pilot.pause()
            assert [row[:40] for row in user.rows[8:30]] == [row[:40] for row in reading]
        await user.press("home")
        await user.sees("the first line")
        await user.press("end")
        await user.sees("the last line")
        user.app.query_one("#pager").scroll_home(animate=False)
        await user.sees("↑ 200.1 MB earlier", "line 01490")
        await user.press("up")
        await user.sees("line 01480", "↓ 32.8 kB more")
        assert psutil.Process().io_counters().read_chars - before < 50_000_000


def test_the_verb_draws_on_a_terminal_and_refuses_a_pipe(project):
    project.graph("nodes: {greet: echo hello}")
    project.run()
    assert "needs a terminal" in project.piton("ui", code=2).stderr
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = project.start("ui", "graph", env={"TERM": "xterm-256color"}, **streams)
    drawn = b""
    while b"COMPLETE" not in drawn:
        assert select.select([ours], [], [], 60)[0], drawn
        drawn += os.read(ours, 1 << 16)
    os.write(ours, b"q")
    while process.poll() is None:
        if select.select([ours], [], [], 0.05)[0]:
            os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
