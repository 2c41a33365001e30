"""`[executors.temporal]` and the store. A variable that is set wins over the config."""

import os
from typing import Annotated, NamedTuple

import msgspec

from piton.errors import PitonError, did_you_mean
from piton.execution import store
from piton.graph.config import Config

# Seconds between a worker's heartbeats, and between a runner's looks at them.
HEARTBEAT_SECONDS = 1.0


class _Table(msgspec.Struct):
    address: str | None = None
    namespace: str | None = None
    # The name of the variable that holds the key. Keys themselves are never stored.
    api_key_env: str | None = None
    tls: bool | None = None
    tls_server_name: str | None = None
    tls_server_ca_cert_path: str | None = None
    tls_client_cert_path: str | None = None
    tls_client_key_path: str | None = None
    lost_after: Annotated[float, msgspec.Meta(ge=3 * HEARTBEAT_SECONDS, le=86_400)] = 30.0


class Settings(NamedTuple):
    # The environment, with the config filled in under the names that Temporal reads.
    variables: dict[str, str]
    # Seconds of silence after which a worker, the server or the store is given up.
    lost_after: float
    store: store.Store | None


def read_settings(config: Config) -> Settings:
    table = _checked(config.executors.get("temporal", {}))
    given = msgspec.structs.asdict(table)
    del given["lost_after"], given["api_key_env"]
    variables = {
        f"TEMPORAL_{name.upper()}": (
            str(value).lower() if isinstance(value, bool) else os.path.expanduser(value)
        )
        for name, value in given.items()
        if value is not None
    }
    variables |= {k: v for k, v in os.environ.items() if k.startswith("TEMPORAL_") and v}
    if table.api_key_env and "TEMPORAL_API_KEY" not in variables:
        if not os.environ.get(table.api_key_env):
            raise PitonError(
                f"[executors.temporal] takes its API key from {table.api_key_env}, "
                "which is not set. Export it."
            )
        variables["TEMPORAL_API_KEY"] = os.environ[table.api_key_env]
    url = os.environ.get(store.VARIABLE, "").strip() or config.store
    return Settings(variables, table.lost_after, store.Store(url) if url else None)


def _checked(table: dict[str, object]) -> _Table:
    known = _Table.__struct_fields__
    for name in table.keys() - known:
        advice = did_you_mean(name, known) or f" It takes {', '.join(known)}."
        raise PitonError(f'[executors.temporal] in the config has no setting "{name}".{advice}')
    try:
        return msgspec.convert(table, _Table)
    except msgspec.ValidationError as error:
        said = str(error).replace("`$.", "`")
        raise PitonError(f"[executors.temporal] in the config: {said}. Correct it.") from None
