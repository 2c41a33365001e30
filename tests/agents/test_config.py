"""The config's layers, and which agent and model they give a node."""

import textwrap

import pytest

from piton.errors import InvalidGraph
from piton.formats.config import config_paths, load_config
from piton.graph.model import Node


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
    monkeypatch.setenv("PATH", str(project.home / "bin"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def loaded(own="", user=""):
        project.write(config_paths(project.path)["user"], user)
        path = project.write(".piton/config.toml", "")
        path.write_bytes(own if isinstance(own, bytes) else textwrap.dedent(own).encode())
        return load_config(project.path)

    return loaded


def serves(config, **fields):
    agent = config.resolve(Node("n", "agent", **fields))
    return agent.backend, agent.model


def test_with_no_config_the_first_program_on_the_path_serves(load, project):
    assert load().agent is None
    for name in ("opencode", "codex"):
        project.write(project.home / "bin" / name, "").chmod(0o755)
        assert load().agent == name


def test_the_model_is_the_tiers_then_the_agents_then_the_default(load):
    config = load("""
        agent = "claude"
        model = "default"
        agents.codex.model = "own"
        agents.picky.model = "roles"
        tiers.low.model = "tiers"
        tiers.high = {agent = "codex", model = "best"}
        tiers.medium.agent = "opencode"
    """)
    assert serves(config) == ("claude", "default")
    assert serves(config, use="codex") == ("codex", "own")
    assert serves(config, use="picky") == ("claude", "roles")
    assert serves(config, use="picky", tier="low") == ("claude", "tiers")
    assert serves(config, use="explore", tier="high") == ("codex", "best")
    assert serves(config, use="claude", tier="high") == ("claude", "default")
    assert serves(config, tier="medium") == ("acp", None)


def test_a_role_lends_its_instructions_and_tools(load):
    config = load('agent = "codex"\nagents.explore.tools = ["web"]')
    agent = config.resolve(Node("n", "agent", use="explore"))
    assert agent.tools == ("web",) and "change nothing" in agent.instructions


def test_the_project_wins_key_by_key_and_stale_settings_do_not_carry_over(load):
    user = """
        agent = "claude"
        model = "opus"
        tiers.high = {agent = "claude", model = "opus"}
        agents.kept = {backend = "chat", model = "a", base_url = "http://localhost/v1"}
        agents.swapped = {backend = "chat", api_key_env = "MY_KEY"}
    """
    own = """
        agent = "codex"
        tiers.high.agent = "codex"
        agents.kept.model = "b"
        agents.swapped.backend = "codex"
    """
    config = load(own, user)
    assert serves(config) == serves(config, tier="high") == ("codex", None)
    kept, swapped = config.agents["kept"], config.agents["swapped"]
    assert (kept.model, kept.base_url, swapped.api_key_env) == ("b", "http://localhost/v1", None)


def test_a_file_as_windows_saves_it_reads_the_same(load):
    text = 'agent = "codex"  \n[agents."révision"]\ninstructions = """一\n二"""\n'
    assert load(("\ufeff" + text.replace("\n", "\r\n")).encode()) == load(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("agent = claude", "not valid TOML"),
        ('agnet = "claude"', 'Did you mean "agent"'),
        ('agent = "cladue"', 'Did you mean "claude"'),
        ('agent = "explore"', "has no backend"),
        ('tiers.high = "opus"', "must be a table"),
        ('agents.a.backend = "codx"', 'Did you mean "codex"'),
        ('agents.a = {backend = "command", command = "./a -b"}', "a list of words"),
        ('agents.a.backend = "acp"', "needs a command"),
        ('agents.a.command = ["./a"]', "no effect without a backend"),
        ("agents.claude.options.max_turn = 3", 'Did you mean "max_turns"'),
        ('agents.claude.base_url = "localhost:80"', "must start with http"),
        ('agents.claude.api_key_env = "sk-hunter2"', "not the key itself"),
        ('agents.claude.env.MY_TOKEN = "hunter2"', "looks like a secret"),
        ('agents.claude.base_url = "https://me:hunter2@localhost"', "looks like a secret"),
        ("quota_wait = -1", "zero or more"),
    ],
)
def test_a_problem_is_named_with_its_line(load, text, said):
    with pytest.raises(InvalidGraph, match=said) as caught:
        load(f"# mine\n{text}\n")
    assert caught.value.problems[0].line == 2 and "hunter2" not in str(caught.value)


def test_the_problems_of_both_files_come_at_once(load):
    with pytest.raises(InvalidGraph) as caught:
        load("a = 1\nb = 2", "c = 3")
    assert [problem.line for problem in caught.value.problems] == [1, 1, 2]


def test_a_file_that_is_not_utf8_says_so(load):
    with pytest.raises(InvalidGraph, match="Save it as UTF-8"):
        load('agent = "codex"'.encode("utf-16"))
