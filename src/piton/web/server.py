"""`piton serve`: opens the socket, chooses the token and runs uvicorn."""

import errno
import ipaddress
import os
import re
import secrets
import signal
import socket
from collections.abc import Callable, Sequence
from types import FrameType
from typing import NamedTuple
from urllib.parse import quote

import uvicorn

from piton.errors import PitonError
from piton.web.app import application
from piton.web.site import Site

PORT = 7486
VARIABLE = "PITON_TOKEN"
# Connections past this many get a 503.
CONNECTIONS = 256
GRACE_SECONDS = 5


class Serving(NamedTuple):
    url: str
    # The page. It holds the token if that was generated: one that was given is never printed.
    link: str
    token: str | None
    loopback: bool


def serve(
    site: Site,
    *,
    host: str,
    port: int | None,
    token: str | None,
    hosts: Sequence[str],
    ready: Callable[[Serving], None],
) -> None:
    """Serve until SIGINT or SIGTERM. The runs that were started go on."""
    # Taken out of the environment, which runners and hooks would inherit.
    inherited = os.environ.pop(VARIABLE, "").strip() or None
    given = inherited if token is None else token
    if given is not None and not re.fullmatch(r"[!-~]+", given):
        raise PitonError(
            "the token must be ASCII letters, digits and punctuation, with no spaces. "
            f"Give another, or leave out --token and {VARIABLE} to have one generated."
        )
    secret = given or secrets.token_urlsafe(24)
    with _listen(host, port) as listener:
        address, bound = listener.getsockname()[:2]
        ip = ipaddress.ip_address(address)
        name = "localhost" if ip.is_unspecified else f"[{host}]" if ":" in host else host
        url = f"http://{name}:{bound}"
        config = uvicorn.Config(
            application(site, secret, [host, *hosts], addresses=not ip.is_loopback),
            http="h11",
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=CONNECTIONS,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        server = _Server(config, site)
        # uvicorn raises its signal again once it has stopped. This handler makes that exit 0.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        # In the fragment, a token reaches no server, no log and no Referer.
        link = f"{url}/" if given else f"{url}/#token={quote(secret)}"
        ready(Serving(url, link, None if given else secret, ip.is_loopback))
        server.run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, site: Site) -> None:
        super().__init__(config)
        self._site = site

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._site.closing.set()
        super().handle_exit(sig, frame)


def _listen(host: str, port: int | None) -> socket.socket:
    if not host:
        raise PitonError("--host is empty. Give an address, or 0.0.0.0 for all of them.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, PORT if port is None else port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        taken = getattr(error, "errno", None) == errno.EADDRINUSE
        if taken and port is None:
            return _listen(host, 0)
        why = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        option = "--port, or 0 for any that is free" if taken else "--host or --port"
        raise PitonError(
            f"cannot listen on {host}, port {port or PORT}: {why}. Choose another {option}."
        ) from None
