"""Which variables a child inherits, and which of their values are secret."""

import re
from collections.abc import Collection, Mapping

from piton.execution.order import Order
from piton.graph.variables import SELECTORS, has_secret_name, matching

# The ids of the launches that a process descends from, separated by commas.
LAUNCH = "PITON_LAUNCH"
# It lets its holder approve over HTTP, so no node inherits it, whatever its graph asks for.
TOKEN = "PITON_TOKEN"

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY")
ALLOWED = (
    *("PATH", "HOME", "USER", "USERNAME", "LOGNAME", "SHELL", "TMPDIR", "TEMP", "TMP"),
    *("LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "COLORTERM", "TERMINFO", "NO_COLOR"),
    *_PROXIES,
    *map(str.lower, _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "PIP_CERT"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "CI", "XDG_*", "GRAPH_*"),
    *SELECTORS,
)
ALLOWED_FOR_COMMANDS = ("SSH_AUTH_SOCK", "DOCKER_*")

# Local model servers take placeholder keys such as "none". Masking those would garble answers.
SHORTEST_KEY = 8
# Every shell sets these itself, so no command fails for lack of them.
_SET_BY_SHELLS = frozenset(("_", "PWD", "OLDPWD", "SHLVL", "IFS", "PS1", "HOSTNAME"))


def environment(order: Order, parent: Mapping[str, str]) -> dict[str, str]:
    """The variables of an order's process, apart from PITON_OUTPUT."""
    return inherited(order, parent) | order.env


def inherited(order: Order, parent: Mapping[str, str]) -> dict[str, str]:
    """The part of `environment` that does not come from `order.env`."""
    agent = order.agent
    allowed = order.base_env
    if allowed is None:
        allowed = ALLOWED if agent else ALLOWED + ALLOWED_FOR_COMMANDS
    provided, keys = _provider_variables(order)
    names = {LAUNCH, *allowed, *order.node.inherit_env, *_declared_secrets(order), *provided, *keys}
    names.update(order.from_env_file)
    passed = matching(order.variables.over(parent) if order.variables else parent, names)
    passed.pop(TOKEN, None)
    return passed | agent.env if agent else passed


def secret_values(order: Order, parent: Mapping[str, str]) -> list[str]:
    """The values to mask in everything that the order's process writes."""
    sources = (parent, order.env, order.agent.env if order.agent else {})
    declared = (*_declared_secrets(order), *order.masked)
    keys = _provider_variables(order)[1]
    values = {source.get(name, "") for source in sources for name in declared}
    for source in sources:
        values.update(key_values(source, keys))
    passed = inherited(order, parent)
    values.update(key_values(passed, list(filter(has_secret_name, passed))))
    return sorted(values.union(key_values(parent, order.keys)) - {""})


def key_values(variables: Mapping[str, str], names: Collection[str]) -> list[str]:
    """The values of the variables that match these names or globs, except placeholders."""
    found = matching(variables, names).values() if names else ()
    return [key for key in found if len(key) >= SHORTEST_KEY]


def missing_secrets(order: Order, parent: Mapping[str, str]) -> str:
    """A message naming the declared secrets that are not set. Empty if all are."""
    given = order.agent.env if order.agent else {}
    declared = dict.fromkeys(_declared_secrets(order))
    missing = [n for n in declared if n not in parent and n not in order.env and n not in given]
    if len(missing) > 1:
        return f"the secrets {', '.join(missing)} are not set. Export them, then retry."
    return f"the secret {missing[0]} is not set. Export it, then retry." if missing else ""


def withheld_hint(order: Order, parent: Mapping[str, str], text: str) -> str:
    """A sentence on the variables that `text` names but the child did not get, or nothing.

    It has a leading space, to follow a failure's message.
    """
    passed = environment(order, parent)
    # A lower-case word in prose is not a variable, even if one has that name.
    words = re.findall(r"(?<=\$)\w+|(?<=\$\{)\w+|\b[A-Z_][A-Z0-9_]+\b", text)
    missing = parent.keys() - passed.keys() - _SET_BY_SHELLS
    names = [w for w in dict.fromkeys(words) if w in missing and not w.startswith("PITON_")]
    if not names:
        return ""
    was, it = ("was", "it") if len(names) == 1 else ("were", "them")
    return (
        f" {', '.join(names)} {was} withheld from the command:"
        f" list {it} under `inherit_env` or `secrets` to pass {it}."
    )


def _declared_secrets(order: Order) -> tuple[str, ...]:
    if order.agent is None:
        return order.node.secrets
    of_servers = (name for server in order.servers.values() for name in server.secrets)
    return (*order.node.secrets, *order.agent.secrets, *of_servers)


def _provider_variables(order: Order) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of an agent's provider settings, and the names of its API keys."""
    if order.agent is None:
        return (), ()
    from piton.agents import provider_variables  # A run with no agent never loads the backends.

    names, keys = provider_variables(order.agent)
    return tuple(names), tuple(keys)
