"""An output reaches a later node as it was meant, and never in part as if it were whole."""

import json

import pytest

from piton.execution import capture
from piton.folder import RunFolder
from piton.graph.results import Ref


def use_script(project, script):
    command = json.dumps(["/bin/sh", str(project.write("agent.sh", script))])
    table = f'agent = "a"\n[agents.a]\nbackend = "command"\ncommand = {command}\n'
    project.write(".piton/config.toml", table)


def test_a_file_saved_on_windows_gives_the_same_values(project):
    project.graph(r"""
        nodes:
          list: printf '\357\273\277a\r\nb\r\n'
          word: printf 'yes\r\n'
          data: printf '\357\273\277[1]\r\n'
        outputs:
          items: nodes.list.output | lines
          same: nodes.word.output == 'yes'
          data: nodes.data.output | fromjson
    """)
    outputs = project.json("run", "graph.yaml")["outputs"]
    assert outputs == {"items": ["a", "b"], "same": True, "data": [1]}


def test_colour_changes_no_answer(project):
    use_script(
        project,
        r"""
        case $PITON_NODE in
        asks) printf 'thinking\r\033[K\033[1;38:5:9mBLOCKED:\033(B\033[m which port?\n' ;;
        judge) printf '\033[32maccept\033[0m\n' ;;
        says) printf 'see \033]8;;file:///a\033\\a.py\033]8;;\007\n' ;;
        esac
        """,
    )
    project.graph(r"""
        nodes:
          asks: {agent: Start the server}
          judge: {gate: Is it right?}
          says: {agent: Find it}
          shaped:
            run: printf '\033[1m{"route":\033[0m "left"}'
            schema: {type: object}
            routes: [left]
    """)
    nodes = project.json("run", "graph.yaml", code=4)["nodes"]
    assert "which port?" in project.piton("status").stdout
    assert (nodes["judge"]["verdict"], nodes["shaped"]["verdict"]) == ("accept", "left")
    assert nodes["says"]["output"] == "see a.py"


def test_an_output_past_the_log_limit_fails_whatever_would_take_it_as_whole(project):
    use_script(project, "cat > prompt.txt; echo Done")
    flood = f"head -c {capture.LIMIT + 1} /dev/zero"
    project.graph(
        """
        nodes:
          big: FLOOD
          value: {needs: big, run: [echo, "${{ nodes.big.output | length }}"]}
          path: {needs: big, run: [wc, "${{ nodes.big.file }}"]}
          quoted: {needs: big, agent: "Read ${{ nodes.big.output }}"}
          told: {needs: big, agent: Carry on, shared: true}
          unread: {needs: big, run: "true"}
          map: {for_each: [one], run: FLOOD}
          shaped: {run: FLOOD, schema: {type: string}}
    """.replace("FLOOD", flood)
    )
    try:
        nodes = project.json("run", "graph.yaml", code=1)["nodes"]
    finally:
        for path in project.path.rglob("*"):
            if path.is_file() and path.stat().st_size > capture.LIMIT:
                path.unlink()
    assert {nodes[name]["status"] for name in ("big", "told", "unread")} == {"passed"}
    for name in ("value", "path", "quoted", "map", "shaped"):
        assert "passed 256 MiB" in nodes[name]["failure"]["message"], name
    assert "The middle of the output of" in (project.path / "prompt.txt").read_text()


def test_an_older_run_marked_a_cut_output_in_its_summary_alone(tmp_path):
    stored = Ref("logs/1.out", 1 << 28, "", "[cut: past 256 MiB only the head and tail are kept] a")
    with pytest.raises(ValueError, match="passed 256 MiB"):
        RunFolder(tmp_path).file(None, stored)
