"""`piton init`, `piton config` and `piton doctor`."""

import os
import pty
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from support.agent_programs import program_path, use_agent
from support.model_server import Fail, Give, Say, Write

CONFIG = ".piton/config.toml"


@pytest.fixture(autouse=True)
def path_folder(project):
    """A PATH that holds no agent program but those that a test puts there."""
    folder = project.home / "bin"
    folder.mkdir()
    for name in ("bash", "git", "ls", "wc", "sed"):
        (folder / name).symlink_to(shutil.which(name))
    project.env["PATH"] = str(folder)
    return folder


def text_of(project, name=CONFIG):
    return (project.path / name).read_bytes().decode()


def findings(project, *flags, code=0):
    found = project.json("doctor", *flags, code=code)["findings"]
    return {one["subject"]: (one["state"], one["text"]) for one in found}


def test_init_in_an_empty_folder_gives_a_graph_that_runs(project):
    assert "piton run check" in project.piton("init").stdout
    project.piton("run", "check")


def test_init_finds_the_agent_and_the_tests_and_its_graph_runs(project, model, path_folder):
    (path_folder / "claude").symlink_to(program_path("claude"))
    project.write(path_folder / "make", "#!/bin/sh\n[ -e done.txt ]").chmod(0o755)
    project.write("Makefile", "test: all\n")
    project.git("init", "-q")
    made = project.json("init")
    assert (made["agent"], made["checks"]) == ("claude", {"test": "make test"})

    endpoint = {"base_url": model.url, "api_key_env": "KEY", "env.HTTPS_PROXY": model.url}
    endpoint |= {"env.NO_PROXY": "127.0.0.1", "env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    project.piton("config", "set", *(f"agents.claude.{k}={v}" for k, v in endpoint.items()))
    model.script(Write(project.path / "done.txt", "yes"), Say("Done."))
    model.script(Give({"verdict": "accept", "reasons": ["It is there."]}))
    project.piton("run", "change", "-i", "task=Finish it.", env={"KEY": "a-dummy-key"})
    assert "opus" in project.status()["nodes"]["review"]["model"]


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        (
            {"package.json": '\ufeff{"scripts": {"lint": "x", "test": "y"}}', "yarn.lock": ""},
            {"lint": "yarn run lint", "test": "yarn run test"},
        ),
        (
            {"package.json": "{", "pyproject.toml": "[tool.pytest]\n[tool.ruff]", "uv.lock": ""},
            {"lint": "uv run ruff check", "test": "uv run pytest -q"},
        ),
        ({"go.mod": "", "Makefile": "test := 1\n"}, {"test": "go test ./..."}),
    ],
)
def test_init_knows_a_projects_checks(project, files, checks):
    for name, text in files.items():
        project.write(name, text)
    assert project.json("init")["checks"] == checks


def test_init_replaces_nothing_and_trusts_only_its_own_files(project):
    project.write(CONFIG, 'agent = "codex"\n')
    assert project.json("init")["kept"] == [CONFIG]
    assert text_of(project) == 'agent = "codex"\n'
    assert "piton trust" in project.piton("run", "check", code=2).text


def test_config_shows_each_layer_and_what_is_overridden(project):
    project.piton("config", "set", "--user", "agent", "claude", "model", "4.1")
    project.write(CONFIG, 'agent = "codex"\ntiers.high.model = "best"\n')
    shown = project.piton("config").stdout
    assert 'agent = "claude"  (overridden)' in shown and 'model = "4.1"  (overridden)' in shown
    assert ["high", "codex", "best"] in [line.split() for line in shown.splitlines()]
    assert project.piton("config", "get", "tiers.high.model").stdout == "best\n"


def test_config_previews_and_keeps_comments_line_ends_a_link_and_a_backup(project):
    before = b'# mine\r\nagent = "claude"  # why\r\n\r\n[tiers.low]\r\nmodel = "a"\r\n'
    (real := project.home / "dotfile.toml").write_bytes(before)
    (project.path / ".piton").mkdir()
    (project.path / CONFIG).symlink_to(real)

    preview = project.piton("config", "set", "agent", "codex", "--dry-run").stdout
    assert '+agent = "codex"  # why' in preview and real.read_bytes() == before

    edit = project.json("config", "set", "agent", "codex")
    assert real.read_bytes() == before.replace(b"claude", b"codex")
    assert Path(edit["backup"]).read_bytes() == before
    project.piton("config", "unset", "tiers.low.model")
    assert "tiers" not in text_of(project)


def test_a_new_key_stays_out_of_a_table_that_is_uncommented_later(project):
    project.piton("init")
    project.piton("config", "set", "agent=codex", "language=ko", "tiers.low.model=small")
    with (project.path / CONFIG).open("a") as file:
        file.write('\n# For later.\n# [agents.other]\n# backend = "codex"\n')
    project.piton("config", "set", "tiers.low.agent", "claude")
    config = tomllib.loads(re.sub(r"(?m)^# (?=\[|model|backend|base_url)", "", text_of(project)))
    assert (config["agent"], config["language"]) == ("codex", "ko")
    assert config["tiers"]["low"] == {"model": "small", "agent": "claude"}
    assert "# For later.\n# [agents.other]" in text_of(project)


def test_config_reads_each_value_as_its_key_needs(project):
    typed = {"backend": "command", "command": "./a 'b, c'", "tools": "shell,web", "hooks": "true"}
    typed |= {"env.DEBUG": "1", "instructions": 'Say "é".\nTwice.'}
    project.piton("config", "set", *(f"agents.mine.{k}={v}" for k, v in typed.items()))
    assert project.json("config", "get", "agents.mine") == {
        "backend": "command",
        "command": ["./a", "b, c"],
        "tools": ["shell", "web"],
        "hooks": True,
        "env": {"DEBUG": "1"},
        "instructions": 'Say "é".\nTwice.',
    }


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("set", "tiers.hihg.model", "a"), 'Did you mean "high"'),
        (("set", "agents.a.backend", "command"), "several KEY VALUE pairs"),
        (("set", "agent"), "has no value"),
        (("set", "a b", "c"), "is not a key"),
        (("unset", "agnet"), 'Did you mean "agent"'),
    ],
)
def test_config_refuses_a_bad_change_and_writes_nothing(project, words, said):
    project.write(CONFIG, 'agent = "codex"\n')
    assert said in project.piton("config", *words, code=2).text
    assert text_of(project) == 'agent = "codex"\n'


def test_a_broken_config_is_mended_one_problem_at_a_time(project):
    project.write(CONFIG, 'agnet = "codex"\nmodle = "a"\n')
    project.piton("config", "unset", "agnet")
    project.piton("config", "edit", env={"EDITOR": "sed -i s/modle/model/"})
    assert text_of(project) == 'model = "a"\n'


@pytest.mark.parametrize(
    ("answer", "meanwhile", "code", "left"),
    [("y", None, 0, 'model = "b"\n'), ("n", None, 0, 'model = "a"\n'), ("y", "# c\n", 2, "# c\n")],
)
def test_on_a_terminal_config_asks_first(project, answer, meanwhile, code, left):
    project.write(CONFIG, 'model = "a"\n')
    keyboard, terminal = pty.openpty()
    process = project.start("config", "set", "model", "b", stdin=terminal)
    assert '+model = "b"\n' in iter(process.stdout.readline, "")
    if meanwhile:
        project.write(CONFIG, meanwhile)
    os.write(keyboard, f"{answer}\n".encode())
    assert (process.wait(), text_of(project)) == (code, left)
    os.close(keyboard)
    os.close(terminal)


def test_doctor_says_how_to_get_what_is_absent(project):
    found = findings(project)
    assert found["agent codex"][0] == "absent" and "npm install" in found["agent codex"][1]
    assert "git init" in found["git"][1] and "bubblewrap" in found["sandbox"][1]
    assert found["extra acp"][0] == found["runs"][0] == "ok"


def test_doctor_fails_on_what_the_config_relies_on_and_runs_none_of_it(project):
    project.write("mine", "#!/bin/sh\n: > ran\n").chmod(0o755)
    config = """
        agent = "codex"
        agents.local = {backend = "chat", api_key_env = "LOCAL_KEY"}
        agents.mine = {backend = "command", command = ["./mine"]}
    """
    project.write(CONFIG, config)
    found = findings(project, code=1)
    assert found["agent codex"][0] == found["agent local"][0] == "problem"
    assert "LOCAL_KEY is not set" in found["agent local"][1]
    assert found["agent mine"][0] == "ok" and not (project.path / "ran").exists()


def test_doctor_goes_on_past_a_broken_config(project):
    project.write(CONFIG, 'agnet = "codex"\n')
    said = project.piton("doctor", code=1).stdout
    assert "config.toml:1: agnet" in said and "sandbox" in said


@pytest.mark.parametrize(
    ("step", "code", "said"),
    [(Say("ready"), 0, "answered from scripted"), (Fail(401), 1, "401"), (Fail(429), 1, "429")],
)
def test_doctor_can_ask_each_agent_one_question(project, model, step, code, said):
    use_agent(project, model, "chat")
    model.always(step)
    assert said in findings(project, "--ask", code=code)["agent scripted"][1]
    assert len(model.requests) == 1 and not (project.path / ".piton/runs").exists()


def test_doctor_checks_the_version_of_each_agent_program_on_path(project, path_folder):
    printed = {"claude": "2.1.99 (Claude Code)", "codex": "codex-cli 0.145.0", "opencode": "1.9.0"}
    for name, version in printed.items():
        project.write(path_folder / name, f"#!/bin/sh\necho '{version}'").chmod(0o755)
    project.write("mine", f"#!/bin/sh\n: > {project.path}/ran\n").chmod(0o755)
    project.write(CONFIG, 'agents.mine = {backend = "claude", command = ["./mine"]}')
    found = findings(project, code=1)
    assert found["agent claude"][0] == "problem" and "before 2.1.248" in found["agent claude"][1]
    assert found["agent codex"][0] == "ok" and "0.145.0" in found["agent codex"][1]
    assert found["agent opencode"][0] == "absent" and "too old" in found["agent opencode"][1]
    assert not (project.path / "ran").exists()
