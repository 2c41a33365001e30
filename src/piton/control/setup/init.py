"""`piton init`: a config and first graphs, made from what the machine and the project have."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from piton.control.library.trust import own_edit
from piton.errors import Unavailable
from piton.formats import config as files

CONFIG = ".piton/config.toml"
CHECK = ".piton/graphs/check.yaml"
CHANGE = ".piton/graphs/change.yaml"

# Looked for among a Makefile's targets and a package's scripts.
_USUAL = ("lint", "typecheck", "test")
_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
_TESTS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "pom.xml": "mvn -q test",
}

_HEADER = """\
# Agents and tiers for this project, laid over your own config. `piton config` shows both.
# Graphs name tiers, never models, and gates default to the high one.
# Never put a key here: export it, and name the variable in api_key_env.
"""
_CLAUDE_TIERS = "".join(
    f'\n[tiers.{tier}]\nagent = "claude"\nmodel = "{model}"\n'
    for tier, model in {"low": "haiku", "medium": "sonnet", "high": "opus"}.items()
)
_SAMPLE_TIER = """
# [tiers.high]
# model = "your strongest model"
"""
_SAMPLE_AGENT = """
# A model on this machine, for nodes with `use: local`.
# [agents.local]
# backend = "chat"
# base_url = "http://127.0.0.1:8080/v1"
"""
_CHANGE = """\
# piton run change -i task="what to change"
goal: The task is done, and a reviewer has accepted the change
inputs:
  task: {{description: What to change}}
nodes:
  implement:
    use: build
    agent: ${{{{ inputs.task }}}}
    writes: ["**"]  # Narrow this, and a change anywhere else fails the attempt.
{checks}
  review:
    needs: [implement]
    gate: |
      Does the change do this task, correctly and with nothing extra?

      ${{{{ inputs.task }}}}
    back: {{to: implement, max: 2}}
"""


class Initialised(msgspec.Struct, frozen=True):
    # The default agent, and every agent program on PATH.
    agent: str | None
    programs: tuple[str, ...]
    # The project's own checks, by name.
    checks: dict[str, str]
    # Paths from the workspace. A file that exists is never replaced.
    written: tuple[str, ...]
    kept: tuple[str, ...]


def init(workspace: Path) -> Initialised:
    layers = files.read_layers(workspace)
    agent, checks = files.combine(layers).agent, _checks(workspace)
    texts = {CONFIG: _config(agent, layers[0].table), CHECK: _check_graph(checks)}
    if agent:
        texts[CHANGE] = _change_graph(checks)
    written = []
    with own_edit(workspace):
        for name, text in texts.items():
            path = workspace / name
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
                    file.write(text)
                    written.append(name)
            except OSError as error:
                raise Unavailable(f"{path} cannot be written: {error.strerror}.") from None
    kept = tuple(name for name in texts if name not in written)
    programs = tuple(filter(files.on_path, files.PROGRAMS))
    return Initialised(agent, programs, checks, tuple(written), kept)


def _config(agent: str | None, users_own: files.Table) -> str:
    """What the user's own config has settled is not shadowed."""
    if "agent" in users_own:
        default = f"# agent = {json.dumps(agent)}  # as in your own config"
    else:
        default = f'agent = "{agent}"' if agent else '# agent = "claude"  # or codex, or opencode'
    ours = agent == "claude" and not users_own.keys() & {"agent", "model", "tiers", "agents"}
    return f"{_HEADER}\n{default}\n{_CLAUDE_TIERS if ours else _SAMPLE_TIER}{_SAMPLE_AGENT}"


def _check_graph(checks: dict[str, str]) -> str:
    if checks:
        nodes = "".join(f"  {name}: {command}\n" for name, command in checks.items())
        return f"# piton run check\ngoal: The project's own checks pass\nnodes:\n{nodes}"
    return (
        "# piton run check\n"
        "# No test command was found. Put yours in place of these two.\n"
        "nodes:\n"
        "  files: ls\n"
        "  count:\n"
        "    needs: [files]\n"
        '    env: {FILES: "${{ nodes.files.output }}"}\n'
        '    run: printf %s "$FILES" | wc -w\n'
    )


def _change_graph(checks: dict[str, str]) -> str:
    if not checks:
        return _CHANGE.format(checks="    # check: your test command, which Piton runs itself")
    listed = "".join(f"      - {command}\n" for command in checks.values())
    heading = "    check:  # Piton runs these itself, and a failure feeds the next attempt.\n"
    return _CHANGE.format(checks=f"{heading}{listed}    attempts: 3")


def _checks(workspace: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, command in _candidates(workspace):
        found.setdefault(name, command)
    return found


def _candidates(workspace: Path) -> Iterator[tuple[str, str]]:
    """The project's own word comes first: a Makefile knows more than a guess from a file name."""
    makefile = _text(workspace / "Makefile")
    for name in _USUAL:
        if re.search(rf"(?m)^{name}\s*:(?!=)", makefile):
            yield name, f"make {name}"
    with suppress(msgspec.DecodeError):
        scripts = msgspec.json.decode(_text(workspace / "package.json"), type=_Package).scripts
        locks = (manager for lock, manager in _MANAGERS.items() if (workspace / lock).exists())
        manager = next(locks, "npm")
        for name in _USUAL:
            # `npm init` writes a test script that only fails.
            if name in scripts and "no test specified" not in scripts[name]:
                yield name, f"{manager} run {name}"
    yield from _python(workspace)
    yield from (("test", test) for name, test in _TESTS.items() if (workspace / name).exists())


class _Package(msgspec.Struct):
    scripts: dict[str, str] = {}


def _python(workspace: Path) -> Iterator[tuple[str, str]]:
    project = _text(workspace / "pyproject.toml")

    def command(tool: str) -> str:
        if (workspace / "uv.lock").exists():
            return f"uv run {tool}"
        return f".venv/bin/{tool}" if (workspace / ".venv/bin" / tool).exists() else tool

    if "[tool.ruff" in project or (workspace / "ruff.toml").exists():
        yield "lint", f"{command('ruff')} check"
    places = (
        place for place in (".", "tests", "test") if any(workspace.glob(f"{place}/test_*.py"))
    )
    place = next(places, None)
    configured = "[tool.pytest" in project or (workspace / "pytest.ini").exists()
    if configured or (place and (command("pytest") != "pytest" or files.on_path("pytest"))):
        yield "test", f"{command('pytest')} -q"
    elif place:
        yield "test", f"python3 -m unittest discover -s {place}"


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""
