"""A run says which login or key will pay, and the real programs agree."""

import json

import pytest
from support.agent_programs import KEY, use_agent
from support.model_server import Say, Shell

from piton import agents
from piton.agents.protocol import Agent
from piton.control.running.billing import of_agent
from piton.graph.variables import matching

CLAUDE, CODEX = Agent("claude"), Agent("codex")
OPENCODE = Agent("acp", ("opencode", "acp"))
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_API_KEY": KEY}


@pytest.mark.parametrize(
    ("agent", "env", "name", "warning"),
    [
        (CLAUDE, {}, "your Claude Code login", None),
        (CLAUDE, {"ANTHROPIC_API_KEY": ""}, "your Claude Code login", None),
        (CLAUDE, {"ANTHROPIC_API_KEY": KEY}, "ANTHROPIC_API_KEY", "unset ANTHROPIC_API_KEY"),
        (Agent("claude", api_key_env="MINE"), {"ANTHROPIC_API_KEY": KEY}, "key in MINE", None),
        (CLAUDE, BEDROCK | {"AWS_PROFILE": "work"}, "profile in AWS_PROFILE", None),
        (CLAUDE, BEDROCK | {"AWS_ACCESS_KEY_ID": KEY}, "default AWS", "are not passed"),
        (CODEX, {"OPENAI_API_KEY": KEY}, "your Codex login", None),
        (CODEX, {"CODEX_API_KEY": KEY}, "CODEX_API_KEY", "unset CODEX_API_KEY"),
        (OPENCODE, {"OPENAI_API_KEY": KEY}, "OPENAI_API_KEY", "unset OPENAI_API_KEY"),
        (Agent("chat"), {"OPENAI_API_KEY": KEY}, "OPENAI_API_KEY", None),
        (Agent("chat", base_url=f"http://me:{KEY}@localhost/v1"), {}, "at localhost", None),
    ],
)
def test_who_pays(tmp_path, agent, env, name, warning):
    payer = of_agent(agent, tmp_path, env | {"HOME": str(tmp_path)})
    assert name in payer.name and KEY not in str(payer)
    assert warning in payer.warning if warning else payer.warning is None


@pytest.mark.parametrize(
    ("exported", "settings", "named", "sent"),
    [
        ({}, {}, "CLAUDE_CODE_OAUTH_TOKEN", "dummy-login"),
        ({"ANTHROPIC_API_KEY": "dummy-key"}, {}, "key in ANTHROPIC_API_KEY", "dummy-key"),
        ({}, {"env": {"ANTHROPIC_API_KEY": "dummy-saved"}}, "settings.json", "dummy-saved"),
        ({}, {"apiKeyHelper": "echo dummy-helper"}, "apiKeyHelper", "dummy-helper"),
    ],
)
def test_claude_code_sends_the_key_that_piton_named(
    ask, model, project, exported, settings, named, sent
):
    project.write(project.home / ".claude/settings.json", json.dumps(settings))
    project.env |= exported | {"CLAUDE_CODE_OAUTH_TOKEN": "dummy-login"}
    project.env["ANTHROPIC_BASE_URL"] = model.url
    model.script(Say("ok"))
    ask("claude", settings={"base_url": None, "api_key_env": None})
    assert named in of_agent(CLAUDE, project.path, project.env).name
    assert model.requests[0].key == sent


def test_run_resume_a_dry_run_and_doctor_say_it_before_any_agent_starts(project):
    project.write("claude", "#!/bin/sh\nexit 1\n").chmod(0o755)
    project.write(".piton/config.toml", 'agent = "claude"\nagents.claude.command = ["./claude"]')
    project.graph("nodes: {first: {approve: Go?}, work: {needs: [first], agent: Work.}}")
    project.env["ANTHROPIC_API_KEY"] = KEY
    said = [
        project.run("--dry-run").text,
        project.run(code=3).text,
        project.piton("resume", "last", code=3).text,
        project.piton("doctor").text,
    ]
    for text in said:
        assert "uses the key in ANTHROPIC_API_KEY" in text and KEY not in text
        assert "not your subscription" in text and "unset ANTHROPIC_API_KEY" in text
    assert "not your subscription" in project.piton("resume", "last", "--json", code=3).stderr


def test_the_cloud_account_reaches_claude_code_and_a_foundry_token_stays_hidden(project, model):
    use_agent(project, model, "claude")
    project.env |= {"AWS_PROFILE": "work", "ANTHROPIC_FOUNDRY_AUTH_TOKEN": "dummy-foundry-token"}
    project.graph("nodes: {work: {agent: Look., tools: [shell]}}")
    show = Shell('echo "[$AWS_PROFILE] [$ANTHROPIC_FOUNDRY_AUTH_TOKEN]"')
    model.script(show, Say("I saw dummy-foundry-token."))
    project.run()
    log = project.piton("logs", "last", "work").stdout
    assert "[work] []" in log and "I saw" in log and "dummy-foundry-token" not in log


@pytest.mark.parametrize(
    ("agent", "secret"), [(CODEX, "OPENAI_IDENTITY_TOKEN"), (OPENCODE, "OPENCODE_CLIENT_SECRET")]
)
def test_other_programs_get_the_cloud_account_and_hide_their_vendors_secrets(agent, secret):
    variables = agents.provider_variables(agent)
    assert "AWS_PROFILE" in variables.inherited and matching({secret: ""}, variables.secret)
