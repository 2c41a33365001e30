"""`dag.jsonc` and `hooks.json`."""

import json

import pytest
from support.agent_programs import use_agent
from support.model_server import Say, Shell, model  # noqa: F401

from piton.control import graph_source
from piton.control.library.trust import trust

TIERS = '{// tiers\n"model": {"advanced": "anthropic/big", "standard": "anthropic/small",},}'


def hook(command, matcher="*"):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}


@pytest.fixture
def read(specs, project):
    """The model of each node, the warnings and the config, with this agent as the default."""

    def read_with(agent, more=""):
        project.write(".piton/config.toml", f'agent = "{agent}"\n{more}')
        node, pin = specs.node, {"providerID": "anthropic", "modelID": "pinned"}
        plain, review = node("plain"), node("review", worker_type="review-style")
        specs.start(plain, review, node("required", required=True), node("old", model=pin))
        source = graph_source.read("graph.yaml", project.path)
        models = [source.config.resolve(node).model for node in source.graph.nodes]
        return models, "\n".join(map(str, source.loaded.warnings)), source.config

    return read_with


def test_tiers_are_spelled_for_the_program_that_serves_them(read, project):
    project.write(".opencode/dag.jsonc", TIERS)
    assert read("claude")[:2] == (["small", "big", "big", "pinned"], "")
    assert read("opencode")[0] == [
        f"anthropic/{name}" for name in ("small", "big", "big", "pinned")
    ]
    models, warnings, _ = read("codex")
    assert models == [None] * 4 and "codex does not serve anthropic/big" in warnings
    assert read("claude", '[tiers.high]\nmodel = "own"')[0][:3] == ["small", "own", "own"]


def test_the_first_file_wins_whole_and_a_faulty_one_is_ignored(read, project):
    project.write(project.home / ".config/opencode/dag.jsonc", TIERS)
    assert read("claude")[0][:2] == ["small", "big"]
    project.write(".opencode/dag.json", '{"model": {"standard": "anthropic/lone"}}')
    assert read("claude")[0][:2] == ["lone", "lone"]
    project.write(".opencode/dag.json", '{"model": {"advnced": "anthropic/big"}}')
    assert 'Did you mean "advanced"' in read("claude")[1]
    for text in ("{", "[]", '{"model": {"advanced": "big"}}', '{"thinking_depth": "deep"}'):
        project.write(".opencode/dag.jsonc", text)
        models, warnings, _ = read("claude")
        assert models[:2] == [None, None] and "The file is ignored" in warnings


def test_hooks_are_appended_in_order_and_a_projects_only_while_trusted(read, project):
    def commands():
        _, warnings, config = read("claude")
        groups = config.agents["claude"].options["hooks"]["Stop"]
        return [group["hooks"][0]["command"] for group in groups], warnings

    project.write(
        project.home / ".config/opencode/hooks.json", json.dumps({"Stop": [hook("own 🔔")]})
    )
    other = {"hooks": [{"type": "mcp", "command": "tool"}]}
    content = {"Stop": [hook("project"), other], "Stopp": [], "requireTrust": True}
    file = project.write(".opencode/hooks.json", json.dumps(content))
    assert commands()[0] == ["own 🔔"] and "piton trust" in commands()[1]
    trust(project.path)
    listed, warnings = commands()
    assert listed == ["own 🔔", "project"]
    assert 'Did you mean "Stop"' in warnings and "hooks of the type mcp" in warnings
    file.write_text(file.read_text().replace("project", "edited"))
    assert commands()[0] == ["own 🔔"]
    file.write_text(file.read_text().replace('"type"', '"timeout": "5", "type"'))
    trust(project.path)
    assert "must be a number of seconds" in commands()[1]


@pytest.mark.parametrize("program", ["claude", "codex"])
def test_the_real_program_gets_the_model_the_depth_and_a_hook(specs, project, model, program):  # noqa: F811
    use_agent(project, model, program)
    settings = {"model": {"standard": "acme/claude-opus-4-6"}, "thinking_depth": "low"}
    project.write(".opencode/dag.jsonc", json.dumps(settings))
    veto = {"PreToolUse": [hook("echo 'not on a Friday' >&2; exit 2", "bash|edit")], "Setup": []}
    project.write(".opencode/hooks.json", json.dumps(veto | {"FileChanged": [hook("true")]}))
    trust(project.path)
    specs.start(specs.node("a"))
    model.script(Shell("touch done"), Say("I was stopped."))
    project.run()
    first, second = model.requests
    assert first.body["model"] == "claude-opus-4-6"
    assert (first.body.get("output_config") or first.body["reasoning"])["effort"] == "low"
    assert "not on a Friday" in second.text and not (project.path / "done").exists()
