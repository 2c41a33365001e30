"""The application: the endpoints, and the files of the page."""

import logging
from collections.abc import Awaitable, Callable, Iterable

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from piton.errors import Malformed, PitonError
from piton.web import openapi
from piton.web.access import Guard
from piton.web.endpoints import Endpoint
from piton.web.errors import as_json, error_response, refusal
from piton.web.reads import READS, wait
from piton.web.report import STATIC
from piton.web.site import Site
from piton.web.stream import STREAMS
from piton.web.verbs import VERBS

ENDPOINTS = [*READS, *STREAMS, *VERBS]
BODY_BYTES = 4 << 20
_MEDIA = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

Handler = Callable[[Request], Awaitable[Response]]


def application(site: Site, token: str, hosts: Iterable[str], addresses: bool) -> ASGIApp:
    # The page is read once, so that no path in a request is ever looked up on disk.
    files = {
        f"/{path.relative_to(STATIC)}".removesuffix("index.html"): path
        for path in STATIC.rglob("*")
        if path.suffix in _MEDIA
    }
    routes = [Route(at, _static(p.read_bytes(), _MEDIA[p.suffix])) for at, p in files.items()]
    described = bytes(as_json(openapi.document(ENDPOINTS)).body)
    routes.append(Route("/api/openapi.json", _static(described, "application/json")))
    paths: dict[str, dict[str, Endpoint]] = {}
    for endpoint in ENDPOINTS:
        paths.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    routes += [Route(at, _handler(site, each), methods=each) for at, each in paths.items()]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _http_error})
    app.router.redirect_slashes = False
    return Guard(app, token, files, hosts, addresses)


def _static(content: bytes, media: str) -> Handler:
    async def handle(request: Request) -> Response:
        return Response(content, media_type=media)

    return handle


def _handler(site: Site, methods: dict[str, Endpoint]) -> Handler:
    async def handle(request: Request) -> Response:
        endpoint = methods["GET" if request.method == "HEAD" else request.method]
        # A long wait gets a thread of its own, and leaves the shared ones to other requests.
        own = anyio.CapacityLimiter(1) if endpoint.function is wait else None
        try:
            body = await _body(request)
            return await anyio.to_thread.run_sync(_call, site, endpoint, request, body, limiter=own)
        except (PitonError, OSError) as error:
            return error_response(error)
        except HTTPException:
            raise
        except Exception:
            logging.getLogger(__name__).exception("a fault in %s", endpoint.path)
            return refusal(500, "Fault", "this is a fault in Piton. What was committed is safe.")

    return handle


def _call(site: Site, endpoint: Endpoint, request: Request, body: bytes) -> Response:
    arguments = endpoint.arguments(request.query_params.multi_items(), body)
    is_post = endpoint.method == "POST"
    project = site.project_for(arguments.pop("by")) if is_post else site.project
    known: dict[str, object] = {"site": site, "project": project, "headers": request.headers}
    if name := request.path_params.get("run"):
        known["run"] = project.find(name) if is_post else site.run(name)
    answer = endpoint.function(*map(known.get, endpoint.injected), **arguments)
    return answer if isinstance(answer, Response) else as_json(answer)


async def _body(request: Request) -> bytes:
    body = bytearray()
    too_large = HTTPException(413, f"a body may hold {BODY_BYTES >> 20} MiB. Name a file instead.")
    if int(request.headers.get("content-length", 0)) > BODY_BYTES:
        raise too_large
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise Malformed("the body was cut short.") from None
    return bytes(body)


async def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 413:
        return refusal(413, "TooLarge", error.detail)
    kind = "NotFound" if error.status_code == 404 else "Malformed"
    why = f"no endpoint takes a {request.method} at this path. /api/openapi.json lists them."
    return refusal(error.status_code, kind, why, error.headers)
