"""Checks the Host, Origin and token of every request, and adds the security headers."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from piton.web.errors import refusal

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # No string can become markup. The one policy lets the page start its layout worker.
    "require-trusted-types-for 'script'; trusted-types worker"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)


class Guard:
    """Only the paths in `public`, the page's own files, are served without the token.

    `hosts` are the accepted Host names. With `addresses`, any IP address is accepted too, since
    DNS rebinding needs a name.
    """

    def __init__(
        self,
        app: ASGIApp,
        token: str,
        public: Iterable[str],
        hosts: Iterable[str],
        addresses: bool,
    ) -> None:
        self._app, self._token, self._public = app, _digest(token), frozenset(public)
        self._hosts = {"localhost", *(host.lower() for host in hosts)}
        self._addresses = addresses

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = self._refusal(Headers(scope=scope), scope["path"])
        await (refused or self._app)(scope, receive, sending)

    def _refusal(self, headers: Headers, path: str) -> Response | None:
        host = headers.get("host", "").lower()
        if not self._accepts_host(host):
            why = "this server does not answer to that Host. Start it with --allow-host NAME."
            return refusal(403, "Forbidden", why)
        own = (f"http://{host}", f"https://{host}")
        if any(origin.lower() not in own for origin in headers.getlist("origin")):
            return refusal(403, "Forbidden", "requests from another origin are refused.")
        if path in self._public:
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(_digest(token.strip()), self._token):
            return None
        why = "send the server's token as the header `Authorization: Bearer TOKEN`."
        return refusal(401, "Unauthorized", why, {"www-authenticate": "Bearer"})

    def _accepts_host(self, host: str) -> bool:
        if not (found := _HOST.fullmatch(host)):
            return False
        name = found[1] or found[2]
        try:
            return ipaddress.ip_address(name).is_loopback or self._addresses or name in self._hosts
        except ValueError:
            return name in self._hosts


def _digest(token: str) -> bytes:
    """Digests are compared, so that not even the token's length shows in the time taken."""
    return hashlib.sha256(token.encode()).digest()
