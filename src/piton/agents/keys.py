"""An agent's API key: where it comes from, who is billed for it, and who must not see it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from piton.agents import provider_variables
from piton.agents.protocol import Agent, AgentError, Payer, Request
from piton.graph.variables import matching

# These variables choose the account on Bedrock or Vertex. Their values are not secret.
CLOUD_SELECTORS = (
    *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_QUOTA_PROJECT"),
    *("GOOGLE_CLOUD_LOCATION", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"),
)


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


def secret_globs(prefix: str) -> tuple[str, ...]:
    """A backend passes every variable with its vendor's prefix, and vendors keep adding keys."""
    return tuple(f"{prefix}_*{word}" for word in ("KEY", "TOKEN", "SECRET", "PASSWORD"))


def configured_payer(agent: Agent) -> Payer:
    """The payer of an agent whose config has `api_key_env` or `base_url`."""
    key = f"the key in {agent.api_key_env}" if agent.api_key_env else "no key"
    return Payer(key + at_endpoint(agent))


def at_endpoint(agent: Agent) -> str:
    """The words ", at HOST". The rest of the address is left out, since it may hold a key."""
    try:
        host = urlsplit(agent.base_url or "").hostname
    except ValueError:
        return ""
    return f", at {host}" if host else ""


def subscription_warning(variable: str, program: str) -> str:
    return (
        f"{variable} is set, so {program} bills that key at API prices and not your "
        f"subscription. To use your login, run `unset {variable}` first. To keep the key and "
        f'drop this warning, set api_key_env = "{variable}" on the agent.'
    )


def private_keys(request: Request) -> list[str]:
    """The variables that the program needs, and that the commands it runs must not see."""
    asked = {*request.secrets, *request.agent.secrets}
    secret = matching(request.env, provider_variables(request.agent).secret)
    of_servers = (name for server in request.servers.values() for name in server.secrets)
    return [name for name in (*secret, *of_servers) if name not in asked]
