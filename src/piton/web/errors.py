"""Errors as HTTP answers, in the shape that `--json` gives them."""

import errno
from collections.abc import Mapping

import msgspec
from starlette.responses import Response

from piton import errors

_STATUSES: dict[type[Exception], int] = {
    errors.NotFound: 404,
    errors.Refused: 409,
    errors.RunBusy: 409,
    errors.GraphChanged: 409,
    errors.JournalDamaged: 409,
    errors.InvalidGraph: 422,
    errors.Unavailable: 503,
}
# These mean that the request named a bad path. Any other OSError is the server's fault.
_BAD_PATH = (errno.ENAMETOOLONG, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


class Fault(msgspec.Struct):
    """One thing wrong with a graph, and where it is."""

    message: str
    file: str
    line: int | None


class Trouble(msgspec.Struct):
    """Why a request was not carried out."""

    error: str
    kind: str
    problems: list[Fault] = []


def error_body(error: Exception) -> Trouble:
    problems = error.problems if isinstance(error, errors.InvalidGraph) else ()
    return Trouble(str(error), type(error).__name__, [Fault(*problem) for problem in problems])


def error_response(error: errors.PitonError | OSError) -> Response:
    if isinstance(error, OSError):
        status = 400 if error.errno in _BAD_PATH else 503
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 400)
    return as_json(error_body(error), status)


def refusal(status: int, kind: str, why: str, headers: Mapping[str, str] | None = None) -> Response:
    return as_json(Trouble(why, kind), status, headers)


def as_json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value, enc_hook=str), status, headers, "application/json")
