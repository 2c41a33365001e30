"""`piton init`: a config and first graphs, made from what the machine and the project have."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec

from piton.control.library.trust import own_edit
from piton.control.setup.detect_project import Survey
from piton.errors import Unavailable
from piton.formats import config as files
from piton.graph.model import Workspace

CONFIG = ".piton/config.toml"
CHECK = ".piton/graphs/check.yaml"
CHANGE = ".piton/graphs/change.yaml"
FIX = ".piton/graphs/fix.yaml"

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
version: 2
goal: The task is done, and a reviewer has accepted the change
inputs:
  task: {{description: What to change}}
{settings}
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
_FIX = """\
# piton run fix -i bug="what goes wrong"
version: 2
goal: The bug is fixed, and a new test fails without the fix
inputs:
  bug: {{description: What goes wrong}}
{settings}
nodes:
  fix:
    use: build
    agent: |
      Fix this bug. Add a test that fails without your fix, in a file that matches one of
      these globs: {globs}

      ${{{{ inputs.bug }}}}
    writes: ["**"]  # Narrow this, and a change anywhere else fails the attempt.
{checks}
    fails_before: true  # The checks must fail on the old code with the new tests.
  review:
    needs: [fix]
    gate: |
      Does the change fix the cause of this bug, and does its test show the bug?

      ${{{{ inputs.bug }}}}
    back: {{to: fix, max: 2}}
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
    survey = Survey(workspace)
    agent, checks, tests = files.combine(layers).agent, survey.checks(), survey.tests()
    texts = {CONFIG: _config(agent, layers[0].table), CHECK: _check_graph(checks)}
    if agent:
        parts = {"settings": _settings(tests, survey.worktree_needs()), "checks": _check(checks)}
        texts[CHANGE] = _CHANGE.format(**parts)
        if tests and "test" in checks:
            texts[FIX] = _FIX.format(globs=" ".join(tests), **parts)
    # Python 3.13 and uv write this file themselves. Without it, every package counts as source.
    texts |= {f"{venv}/.gitignore": "*\n" for venv in survey.unignored_venvs}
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
    """The project's config. It overrides nothing that the user's own config sets."""
    if "agent" in users_own:
        default = f"# agent = {json.dumps(agent)}  # as in your own config"
    else:
        default = f'agent = "{agent}"' if agent else '# agent = "claude"  # or codex, or opencode'
    ours = agent == "claude" and not users_own.keys() & {"agent", "model", "tiers", "agents"}
    return f"{_HEADER}\n{default}\n{_CLAUDE_TIERS if ours else _SAMPLE_TIER}{_SAMPLE_AGENT}"


def _check_graph(checks: dict[str, str]) -> str:
    if checks:
        text = "# piton run check\nversion: 2\ngoal: The project's own checks pass\nnodes:\n"
        for name, command in checks.items():
            waits = "build" in checks and name != "build"
            node = f"{{needs: [build], run: {command}}}" if waits else command
            text += f"  {name}: {node}\n"
        return text
    return (
        "# piton run check\n"
        "# No test command was found. Put yours in place of these two.\n"
        "version: 2\n"
        "nodes:\n"
        "  files: ls\n"
        "  count:\n"
        "    needs: [files]\n"
        '    env: {FILES: "${{ nodes.files.output }}"}\n'
        '    run: printf %s "$FILES" | wc -w\n'
    )


def _settings(tests: list[str], needs: Workspace) -> str:
    """The top-level keys that describe the project."""
    lines = [
        "# If an agent changes one of these files, its code must still pass the old version.",
        f"tests: {json.dumps(tests)}" if tests else '# tests: ["tests/**"]',
        "# With `node` or `run`, agents work in a git worktree and not in your folder.",
        "isolation: none",
    ]
    if needs.link or needs.setup:
        lines.append("workspace:  # What such a worktree needs beyond the files in git.")
    if needs.link:
        lines.append(f"  link: {json.dumps(needs.link, ensure_ascii=False)}")
    if needs.setup:
        lines.append(f"  setup: {needs.setup}")
    return "\n".join(lines)


def _check(checks: dict[str, str]) -> str:
    """A node's `check`."""
    if not checks:
        return "    # check: your test command, which Piton runs itself"
    listed = "".join(f"      - {command}\n" for command in checks.values())
    heading = "    check:  # Piton runs these itself, and a failure feeds the next attempt.\n"
    return f"{heading}{listed}    attempts: 3"
