"""Read the config: the project's file over the user's, over the built-in agents and roles."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise, takewhile
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec

from piton import agents
from piton.errors import InvalidGraph, NotFound, Problem, did_you_mean
from piton.graph.config import Agent, Config, HookEvent, McpServer, TierChoice
from piton.graph.model import TOOLS, Tier

Table = dict[str, Any]
Key = tuple[str, ...]
# A key, and what is wrong with it.
KeyProblem = tuple[Key, str]

# In the order in which they are looked for on PATH.
PROGRAMS = ("claude", "codex", "opencode")
BUILT_IN = {
    "claude": Agent(backend="claude"),
    "codex": Agent(backend="codex"),
    "opencode": Agent(backend="acp", command=("opencode", "acp")),
    "host": Agent(backend=agents.HOST),
    "explore": Agent(
        instructions="You investigate and change nothing. Say what you found, with the file and "
        "line for each finding, and keep what you saw apart from what you infer."
    ),
    "build": Agent(
        instructions="You implement. Make the smallest change that does the whole job, in the "
        "style of the code around it. Say what you changed and what you did not check."
    ),
    "general": Agent(),
}
SETTINGS = tuple(name for name in Config.__struct_fields__ if name != "only")

_SECRET_NAME = r"(?i)((^|[_-])(key|token|secret|password)|apikey|^authorization)$"
_SECRET_VALUE = r"sk-[\w-]{16,}|\w+://[^/@\s:]*:[^/@\s]+@.*"
_OF_A_ROLE = ("model", "instructions", "tools", "skills")
_EXPECTED = {
    "agents": "a table such as [agents.NAME]",
    "tiers": "a table such as [tiers.high]",
    "command": 'a list of words, such as ["./my-agent", "--fast"]',
    "env": 'a table of text values, such as {DEBUG = "1"}',
    "secrets": "a list of variable names",
    "quota_wait": "a number of seconds",
    "tools": f"a list drawn from {', '.join(TOOLS)} and the names of MCP servers",
    "mcp": "a table such as [mcp.NAME]",
    "skills": 'a list of folders, such as [".claude/skills"]',
}


class Layer(NamedTuple):
    """One config file. `text` is empty if it does not exist."""

    name: str
    path: Path
    text: str
    table: Table


def load_config(workspace: Path) -> Config:
    """The config of a workspace. Raises InvalidGraph with every problem in either file."""
    return combine(read_layers(workspace))


def read_layers(workspace: Path) -> list[Layer]:
    layers, problems = [], list[Problem]()
    for name, path in config_paths(workspace).items():
        try:
            layers.append(parse_layer(name, path, read_text(path)))
        except InvalidGraph as error:
            problems += error.problems
    if problems:
        raise InvalidGraph(problems)
    return layers


def config_paths(workspace: Path) -> dict[str, Path]:
    """Where each layer is, lowest first."""
    return {"user": user_home() / "config.toml", "project": workspace / ".piton" / "config.toml"}


def user_home() -> Path:
    # Every run asks, and the command line has click loaded already.
    from click import get_app_dir

    return Path(get_app_dir("piton"))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except UnicodeDecodeError:
        message = "this file is not UTF-8 text. Save it as UTF-8."
    except OSError as error:
        message = f"this file cannot be read: {error.strerror}."
    raise InvalidGraph([Problem(message, str(path))])


def parse_layer(name: str, path: Path, text: str) -> Layer:
    """Parse one file and check its keys and types. `combine` checks the agents that it names."""
    if not text:
        return Layer(name, path, text, {})
    import tomllib

    try:
        layer = Layer(name, path, text, tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        problem = Problem(f"this is not valid TOML: {error}", str(path), line and int(line[1]))
        raise InvalidGraph([problem]) from None
    _raise_any([layer], _check_file(layer.table))
    return layer


def merge(layers: list[Layer]) -> Table:
    merged: Table = {"agents": msgspec.to_builtins(BUILT_IN)}
    for layer in layers:
        merged = _overlay(merged, layer.table)
    return merged


def combine(layers: list[Layer]) -> Config:
    merged = merge(layers)
    if "agent" not in merged:
        merged["agent"] = next(filter(on_path, PROGRAMS), None)
    config = msgspec.convert(merged, Config)
    _raise_any(layers, _check_references(config))
    return config


def on_path(program: str) -> bool:
    # Not shutil.which: every run reads the config, and shutil is slow to import.
    places = (os.path.join(folder, program) for folder in os.get_exec_path())
    return any(os.path.isfile(place) and os.access(place, os.X_OK) for place in places)


def _overlay(below: Table, above: Table, key: Key = ()) -> Table:
    """Merge key by key. A new `backend` drops the agent's old keys; a new `agent`, the `model`."""
    merged = dict(below)

    def changes(name: str) -> bool:
        return name in above and below.get(name, above[name]) != above[name]

    section = key[0] if len(key) == 2 else None
    # A server is one whole: a project's `url` must not get the token of the user's server.
    if section == "mcp" or (section == "agents" and changes("backend")):
        merged = {}
    if (not key or section == "tiers") and changes("agent"):
        merged.pop("model", None)
    for name, value in above.items():
        both = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = _overlay(merged[name], value, (*key, name)) if both else value
    return merged


def fits(key: Key, value: Any) -> bool:
    """Whether a value is valid for a key, whatever the other keys hold."""
    for name in reversed(key):
        value = {name: value}
    return not any(_check_file(value))


def _check_file(table: Table) -> Iterator[KeyProblem]:
    sections = ("agents", "tiers", "hooks", "mcp")
    tables = {name: table[name] for name in sections if isinstance(table.get(name), dict)}
    yield from _check_table((), {k: v for k, v in table.items() if k not in tables}, Config)
    yield from _unknown_keys(("tiers",), tables.get("tiers", {}), get_args(Tier))
    yield from _unknown_keys(("hooks",), tables.get("hooks", {}), get_args(HookEvent))
    for section, model in (("agents", Agent), ("tiers", TierChoice), ("mcp", McpServer)):
        for name, entry in tables.get(section, {}).items():
            yield from _check_table((section, name), entry, model)
    for name, hook in tables.get("hooks", {}).items():
        words = hook if isinstance(hook, list) else [hook]
        if not hook or not all(isinstance(word, str) for word in words):
            yield ("hooks", name), "must be a command: shell text, or a list of words."
    for key, value in leaves(table):
        yield from _check_value(key, value)


def _check_table(key: Key, table: Any, model: type[msgspec.Struct]) -> Iterator[KeyProblem]:
    known = model.__struct_fields__ if key else SETTINGS
    if not isinstance(table, dict):
        yield key, f"must be a table: write [{'.'.join(key)}], with {known[0]} = ... under it."
        return
    yield from _unknown_keys(key, table, known)
    for name in filter(known.__contains__, table):
        try:
            msgspec.convert({name: table[name]}, model)
        except msgspec.ValidationError as error:
            cause = str(error).partition(" - at ")[0]
            advice = f" It must be {_EXPECTED[name]}." if name in _EXPECTED else ""
            yield (*key, name), f"is not valid: {cause}.{advice}"


def _unknown_keys(key: Key, names: Iterable[str], known: tuple[str, ...]) -> Iterator[KeyProblem]:
    for name in names:
        if name not in known:
            advice = did_you_mean(name, known) or f" The keys here are {', '.join(known)}."
            yield (*key, name), f"is not a known key.{advice}"


def _check_value(key: Key, value: Any) -> Iterator[KeyProblem]:
    if key == ("quota_wait",) and isinstance(value, int | float) and not 0 <= value < 1e9:
        yield key, "must be a number of seconds, zero or more."
    if key[0] not in ("agents", "mcp") or len(key) < 3 or not isinstance(value, str):
        return
    if key[2] == "api_key_env":
        if not re.fullmatch(r"[A-Za-z_]\w*", value):
            yield key, 'must be the name of a variable, such as "MY_API_KEY", not the key itself.'
    elif key[2] in ("env", "options", "base_url", "url") and _is_secret(key[-1], value):
        how = 'api_key_env = "NAME" or ' if key[0] == "agents" else ""
        advice = (
            "looks like a secret, and the config is copied into every run. Export it in your "
            f'shell, and name the variable in {how}secrets = ["NAME"].'
        )
        yield key, advice
    elif key[2] in ("base_url", "url") and not re.match(r"https?://[^/]", value):
        yield key, "must start with http:// or https://."


def _is_secret(name: str, value: str) -> bool:
    refers = not value or "{env:" in value
    return not refers and bool(re.search(_SECRET_NAME, name) or re.fullmatch(_SECRET_VALUE, value))


def _check_references(config: Config) -> Iterator[KeyProblem]:
    chosen: dict[Key, str | None] = {("agent",): config.agent}
    chosen |= {("tiers", name, "agent"): tier.agent for name, tier in config.tiers.items()}
    chosen |= {("agents", name, "fallback"): one.fallback for name, one in config.agents.items()}
    for key, choice in chosen.items():
        if choice is not None and choice not in config.agents:
            advice = did_you_mean(choice, config.agents) or f" Add [agents.{choice}]."
            yield key, f'names "{choice}", but there is no such agent.{advice}'
        elif choice is not None and config.agents[choice].backend is None:
            yield key, f'names "{choice}", which has no backend. Name an agent, or give it one.'
    for name, agent in config.agents.items():
        if agent != BUILT_IN.get(name):
            yield from _check_agent(("agents", name), agent)
            yield from _check_agent_names(name, agent, config)
    for name, server in config.mcp.items():
        yield from _check_server(("mcp", name), server)


def _check_agent_names(name: str, agent: Agent, config: Config) -> Iterator[KeyProblem]:
    known = (*TOOLS, *config.mcp)
    for tool in (tool for tool in agent.tools or () if tool not in known):
        advice = did_you_mean(tool, known) or f" It must be {_EXPECTED['tools']}."
        yield ("agents", name, "tools"), f'names "{tool}", but there is no such tool.{advice}'
    if other := config.agents.get(agent.fallback or ""):
        key = ("agents", name, "fallback")
        if other.backend == agents.HOST:
            yield key, "must be an agent program. To do a node's work yourself: `piton takeover`."
        elif other.provider == agent.provider:
            yield key, "shares this agent's quota. Name one with another backend, endpoint or key."


def _check_server(key: Key, server: McpServer) -> Iterator[KeyProblem]:
    if key[1] in TOOLS or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", key[1]):
        yield key, f"needs another name: up to 32 letters, digits, _ and -, and none of {TOOLS}."
    if bool(server.command) == bool(server.url):
        yield key, 'needs either a command, such as ["./my-server"], or a url.'
    elif server.url and (server.env or server.secrets[1:]):
        yield key, "has a url, so it takes no env, and one secret at most: its bearer token."
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in server.secrets):
        yield (*key, "secrets"), 'must list the names of variables, such as ["MY_TOKEN"].'
    words = (*server.command, *re.split(r"[?&]", server.url or "")[1:])
    flags = pairwise(words)
    pairs = [*(word.partition("=")[::2] for word in words), *(p for p in flags if p[0][:1] == "-")]
    if any(_is_secret(*pair) or _is_secret("", pair[0]) for pair in pairs):
        advice = 'Export it in your shell, and name the variable in secrets = ["NAME"].'
        yield key, f"seems to hold a secret, and the config is copied into every run. {advice}"


def _check_agent(key: Key, agent: Agent) -> Iterator[KeyProblem]:
    if agent.jobs is not None and agent.jobs < 1:
        yield (*key, "jobs"), "must be 1 or more. Leave it out for no limit."
    if agent.backend is None:
        for field in sorted(msgspec.to_builtins(agent).keys() - set(_OF_A_ROLE)):
            advice = f"A role holds only {', '.join(_OF_A_ROLE)}."
            yield (*key, field), f"has no effect without a backend. Add one. {advice}"
    elif agent.backend != agents.HOST:
        try:
            for problem in agents.backend(agent.backend).problems(agent):
                yield key, f"is not valid: {problem}"
        except NotFound as error:
            yield (*key, "backend"), f"is not valid: {error}"


def leaves(table: Mapping[str, Any], key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Every value that is not a table, with the path of keys that leads to it."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, (*key, name))
        else:
            yield (*key, name), value


def _raise_any(layers: list[Layer], found: Iterable[KeyProblem]) -> None:
    problems = []
    for key, message in found:
        # Blame the file that holds the longest part of the key, and of two such the project's.
        layer = max(reversed(layers), key=lambda layer: _depth(layer.table, key))
        line = _line(layer.text, key)
        problems.append(Problem(f"{'.'.join(key)} {message}", str(layer.path), line))
    if problems:
        raise InvalidGraph(problems)


def _depth(table: Any, key: Key) -> int:
    if key and isinstance(table, dict) and key[0] in table:
        return 1 + _depth(table[key[0]], key[1:])
    return 0


def _line(text: str, key: Key) -> int | None:
    """The first line that spells out the most of a key. TOML readers keep no positions."""
    section: list[str] = []
    best, found = 0, None
    for number, line in enumerate(text.split("\n"), 1):
        if match := re.match(r"\s*(\[+)?([^#=\[\]]+)(?(1)\]|=)", line):
            parts = [part.strip(" \t\"'") for part in match[2].split(".")]
            section, parts = (parts, []) if match[1] else (section, parts)
            shared = sum(takewhile(bool, map(eq, [*section, *parts], key)))
            if shared > best:
                best, found = shared, number
    return found
