"""What the built-in backends share in reading a request: options, the key, the instruction file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from piton.agents import provider_variables
from piton.agents.protocol import Agent, AgentError, Request
from piton.errors import did_you_mean

INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")
INSTRUCTION_BYTES = 256 << 10
# They choose the account on Bedrock or Vertex, and are no secrets.
CLOUD_SELECTORS = (
    *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_QUOTA_PROJECT"),
    *("GOOGLE_CLOUD_LOCATION", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"),
)
_STRICT_KEYWORDS = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "title",
    "description",
}


def option_problems(agent: Agent, model: type[msgspec.Struct]) -> list[str]:
    known = model.__struct_fields__
    problems = [
        f'the {agent.backend} backend has no option "{name}".'
        + (did_you_mean(name, known) or f" Its options: {', '.join(known) or 'none'}.")
        for name in agent.options
        if name not in known
    ]
    try:
        msgspec.convert(agent.options, model)
    except msgspec.ValidationError as error:
        problems.append(f"{str(error).replace('$.', 'options.')}.")
    return problems


def unset_key(agent: Agent, env: Mapping[str, str]) -> str | None:
    if agent.api_key_env and not env.get(agent.api_key_env, "").strip():
        return f"{agent.api_key_env} is not set. Export it: the agent's api_key_env names it."
    return None


def api_key(request: Request) -> str | None:
    """The value of the variable that `api_key_env` names, if it names one."""
    if problem := unset_key(request.agent, request.env):
        raise AgentError("auth", problem)
    name = request.agent.api_key_env
    return request.env[name].strip() if name else None


def login(agent: Agent, usual: str) -> str:
    """How to mend a refused login."""
    return f"Export a valid key as {agent.api_key_env}." if agent.api_key_env else usual


def secret_globs(prefix: str) -> tuple[str, ...]:
    """A backend passes every variable with its vendor's prefix, and vendors keep adding keys."""
    return tuple(f"{prefix}_*{word}" for word in ("KEY", "TOKEN", "SECRET", "PASSWORD"))


def configured_payer(agent: Agent) -> str:
    key = f"the key in {agent.api_key_env}" if agent.api_key_env else "no key"
    return key + at_endpoint(agent)


def at_endpoint(agent: Agent) -> str:
    """Only the host, since the rest of an address may hold a key."""
    try:
        host = urlsplit(agent.base_url or "").hostname
    except ValueError:
        return ""
    return f", at {host}" if host else ""


def key_over_login(variable: str, program: str) -> str:
    return (
        f"{variable} is set, so {program} bills that key at API prices and not your "
        f"subscription. To use your login, run `unset {variable}` first. To keep the key and "
        f'drop this warning, set api_key_env = "{variable}" on the agent.'
    )


def private_keys(request: Request) -> list[str]:
    """The variables that the program needs, and that the commands it runs must not see."""
    is_secret = provider_variables(request.agent).is_secret
    asked = {*request.secrets, *request.agent.secrets}
    return [name for name in request.env if is_secret(name) and name not in asked]


def folders_down_to(root: Path, cwd: Path) -> list[Path]:
    """From the top of the repository, or else of the workspace, to the working folder."""
    root, cwd = root.resolve(), cwd.resolve()
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return [top, *(folder for folder in (*reversed(cwd.parents), cwd) if top in folder.parents)]


def instructions(
    request: Request, names: tuple[str, ...] = INSTRUCTIONS, native: tuple[str, ...] = ()
) -> str:
    """The project's instruction files, from the repository's top down to the working folder.

    Each folder gives the first of `names` that it has, and nothing if that is one that the
    program reads by itself.
    """
    folders = folders_down_to(request.root, request.cwd)
    root, parts = folders[0], []
    for folder in folders:
        name = next((name for name in names if _inside(folder / name, root)), None)
        if name and name not in native:
            parts += _with_imports(folder / name, root, set())
    return "\n\n".join(parts)


def _inside(path: Path, root: Path) -> bool:
    # A link must not send a file from elsewhere on the machine to a provider.
    try:
        return path.is_file() and path.resolve().is_relative_to(root)
    except OSError:
        return False


def _with_imports(path: Path, root: Path, seen: set[Path]) -> list[str]:
    """A file and those it names as `@path`. Many a CLAUDE.md holds only `@AGENTS.md`."""
    path = path.resolve()
    if path in seen:
        return []
    seen.add(path)
    try:
        with path.open("rb") as file:
            text = file.read(INSTRUCTION_BYTES).decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise AgentError("start", f"{path} cannot be read: {error.strerror}.") from None
    parts = [f"The project's instructions, from {path.relative_to(root)}:\n\n{text.strip()}"]
    for word in text.split():
        if word.startswith("@") and _inside(named := path.parent / word[1:].rstrip(".,"), root):
            parts += _with_imports(named, root, seen)
    return parts


def with_instructions(request: Request) -> str:
    """The prompt, for a program that has no other place for the project's instructions."""
    found = instructions(request)
    return f"{found}\n\n---\n\n{request.prompt}" if found else request.prompt


def is_strict(schema: Any) -> bool:
    """Whether OpenAI's strict mode takes a schema. It refuses the whole request if it does not."""
    return isinstance(schema, dict) and schema.get("type") == "object" and _strict(schema)


def _strict(schema: Any) -> bool:
    if not isinstance(schema, dict) or "type" not in schema or schema.keys() - _STRICT_KEYWORDS:
        return False
    if "array" in schema["type"] and not _strict(schema.get("items")):
        return False
    properties = schema.get("properties", {})
    return "object" not in schema["type"] or (
        schema.get("additionalProperties") is False
        and set(schema.get("required", ())) == set(properties)
        and all(map(_strict, properties.values()))
    )
