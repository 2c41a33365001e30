"""The runner's side of tracing: it starts the process that sends the spans."""

import logging
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import distributions

from piton.control.traces.ids import TraceIds
from piton.errors import missing_extra
from piton.folder import RunFolder
from piton.kernel.events import Created

# How long the last spans may delay the command's exit, since CI ends a job's processes after it.
LAST_SPANS_SECONDS = 2.0
_log = logging.getLogger("piton")


@contextmanager
def sending(
    folder: RunFolder, created: Created, env: Mapping[str, str]
) -> Iterator[Callable[[int], str] | None]:
    """Send spans during the `with` block. Yields a function that gives a launch's TRACEPARENT."""
    log = folder.path / "trace.log"
    process = None
    if _can_send(env):
        try:
            ids = TraceIds(folder, created, env.get("TRACEPARENT", ""))
            with log.open("ab") as file:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __package__, folder.path],
                    env=env,
                    stdin=subprocess.PIPE,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
        except OSError as error:
            _log.warning("warning: no trace is sent: %s", error)
    if process is None:
        yield None
        return
    try:
        yield ids.traceparent
    finally:
        # This closes its stdin, which tells it to finish. The thread also reaps it if it is late.
        finishing = threading.Thread(target=process.communicate, daemon=True)
        finishing.start()
        finishing.join(LAST_SPANS_SECONDS)
        if process.returncode is None:
            _log.warning("warning: the trace is still being sent. Any error will be in %s", log)
        elif process.returncode:
            _log.warning("warning: the trace could not be sent. The cause is in %s", log)


def _can_send(env: Mapping[str, str]) -> bool:
    disabled = env.get("OTEL_SDK_DISABLED", "").lower() == "true"
    if disabled or "otlp" not in (env.get("OTEL_TRACES_EXPORTER") or "otlp"):
        return False
    protocol = env.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", env.get("OTEL_EXPORTER_OTLP_PROTOCOL"))
    if protocol == "grpc":
        problem = (
            "Piton sends OTLP over HTTP, not gRPC. Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to "
            "http/protobuf, and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to http://HOST:4318/v1/traces."
        )
    elif not any(distributions(name="opentelemetry-exporter-otlp-proto-http")):
        problem = str(missing_extra("otel"))
    else:
        return True
    _log.warning("warning: no trace is sent: %s", problem)
    return False
