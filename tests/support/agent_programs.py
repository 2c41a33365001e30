"""Point a project at a real agent program that this checkout installed, and a scripted model."""

from importlib.util import find_spec
from pathlib import Path

import tomlkit

from support.project import TRIED_PROGRAMS, need

KEY = "dummy-key-for-the-scripted-model"
PROGRAMS = ("claude", "codex", "opencode")
MODELS = {"claude": "claude-sonnet-4-5", "codex": "scripted", "opencode": "scripted"}
TOOLS = Path(__file__).parents[2] / ".tools"


def program_path(name):
    if TRIED_PROGRAMS and Path(TRIED_PROGRAMS, name).exists():
        path = Path(TRIED_PROGRAMS, name)
    elif name == "opencode":
        path = TOOLS / "opencode/node_modules/.bin/opencode"
    else:
        package, inside = {
            "claude": ("claude_agent_sdk", "_bundled/claude"),
            "codex": ("codex_cli_bin", "bin/codex"),
        }[name]
        path = Path(need(find_spec(package), package).origin).parent / inside
    need(path.exists(), name)
    return str(path)


def agent_table(name, model, /, **settings):
    """The config of an agent. Its environment turns off all that would reach the network."""
    table = {"backend": name, "base_url": f"{model.url}/v1", "api_key_env": "SCRIPTED_KEY"}
    table["model"] = MODELS.get(name, "scripted")
    # Whatever a program would still fetch from elsewhere goes to the scripted server instead.
    table["env"] = {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1,localhost"}
    if name in PROGRAMS:
        table["command"] = [program_path(name)]
    if name == "claude":
        table["env"] |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    if name == "opencode":
        table |= {"backend": "acp", "command": [program_path(name), "acp"]}
        table["env"] |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
        # These only cost time in a process that lives for seconds.
        table["env"] |= {"BUN_JSC_useFTLJIT": "0", "BUN_JSC_useConcurrentGC": "0"}
    return table | settings


def use_agent(project, model, name, /, top=None, **settings):
    """Make `name` (one of PROGRAMS, or "chat") the default agent. `top` adds top-level settings."""
    agents = {"scripted": agent_table(name, model, **settings)}
    config = {"agent": "scripted", **(top or {}), "agents": agents}
    project.write(".piton/config.toml", tomlkit.dumps(config))
    project.env["SCRIPTED_KEY"] = KEY
