"""`sandbox: true`, with real bubblewrap."""

import shutil
import signal

import pytest
from support.project import BIN, need, until


@pytest.fixture(autouse=True)
def bubblewrap():
    need(shutil.which("bwrap"), "bubblewrap")


def refused(*commands):
    """Shell text that fails, naming the command, if any of these succeeds."""
    return "; ".join(f"if ({one}) 2>/dev/null; then echo '{one}'; exit 1; fi" for one in commands)


def test_a_node_writes_the_workspace_but_not_git_the_config_the_journal_or_the_home(repo):
    tries = refused(
        ": > ~/outside",
        ": >> .git/config",
        "mv .git .git2",
        ": >> .piton/config.toml",
        "mv .piton .piton2",
        ": >> .piton/runs/r1/journal.db",
    )
    repo.write(".piton/config.toml", "")
    repo.graph(f"""
        sandbox: true
        nodes:
          command:
            run: |
              {tries}
              echo mine > src/b.txt; git status -s > "$(mktemp)"
              echo '{{"n": 1}}' > "$PITON_OUTPUT"
            check: |
              {tries}
    """)
    repo.run("--run-id", "r1")
    assert repo.lines("src/b.txt") == ["mine"]
    assert repo.status()["nodes"]["command"]["output"] == {"n": 1}


def test_an_isolated_agent_cannot_reach_the_users_checkout(repo):
    tries = refused(f": > {repo.path}/src/a.txt", f": > {repo.path}/.git/x", ": > .git")
    repo.write(".piton/agent.sh", f"{tries}\necho mended > src/b.txt; echo Done.\n")
    repo.write(
        ".piton/config.toml",
        f"""
        agent = "mine"
        [agents.mine]
        backend = "command"
        command = ["sh", "{repo.path}/.piton/agent.sh"]
        """,
    )
    repo.graph("{sandbox: true, isolation: node, nodes: {fix: {agent: Mend, writes: [src/**]}}}")
    repo.run()
    assert repo.git("status", "-s") == "M src/b.txt"


def test_a_sandboxed_command_gets_time_to_clean_up(project):
    project.graph("""
        sandbox: true
        nodes:
          work: |
            trap 'sleep 0.2; : > cleaned; exit 1' TERM INT
            : > began; while :; do sleep 0.05; done
    """)
    runner = project.start("run", "graph.yaml")
    until((project.path / "began").exists)
    runner.send_signal(signal.SIGTERM)
    assert runner.wait() == 130
    assert (project.path / "cleaned").exists()
    assert not (project.path / ".git").exists()


def test_without_bubblewrap_nothing_starts(project):
    project.graph("{sandbox: true, nodes: {work: ': > ran'}}")
    assert "apt install bubblewrap" in project.run(code=2, env={"PATH": str(BIN)}).text
    assert not (project.path / "ran").exists()
