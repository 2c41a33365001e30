"""The process of a `call` node: `python call.py REQUEST FAILURE_FILE`.

It is run by its path and imports nothing of Piton's, so the function gets a clean interpreter.
The return value goes to $PITON_OUTPUT. If there is none, the file FAILURE_FILE says why.
"""

import inspect
import os
import sys
import traceback
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec


class CallFailed(Exception):
    """The arguments are a failure class and a message."""


def call(target: str, arguments: dict[str, Any]) -> bytes:
    function = find_function(target)
    try:
        value = function(**arguments)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None:
            raise CallFailed("start", f"`with` does not fit {target}: {error}.") from None
        raise
    if inspect.isawaitable(value):
        import asyncio

        value = asyncio.run(asyncio.wait_for(value, None))
    try:
        return msgspec.json.encode(value, enc_hook=encode_path)
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise CallFailed("output", f"what {target} returned is not JSON: {error}.") from None


def find_function(target: str) -> Any:
    module_name, _, name = target.partition(":")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise CallFailed(
            "start",
            f'there is no module "{module_name}" in the workspace or in {sys.executable}. '
            "Correct `call`, or add its folder to PYTHONPATH under `env`.",
        ) from None
    try:
        function = attrgetter(name)(module)
    except AttributeError:
        function = None
    if not callable(function):
        where = getattr(module, "__file__", None) or module_name
        raise CallFailed("start", f'{where} has no function "{name}". Correct `call`.')
    return function


def encode_path(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def report(target: str, error: BaseException) -> str:
    """Print what the function raised, and return one line for the node's failure."""
    first_line = str(error).partition("\n")[0][:500]
    # A function of the built-in library raises these on purpose, with a message for the user.
    if target.startswith("piton.") and type(error).__module__ == "piton.errors":
        print(error, file=sys.stderr)
        return first_line
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    return f"{target} raised {type(error).__name__}: {first_line}".rstrip(": ")


def main(request: Path, failure_file: Path) -> int:
    target, arguments, folders = msgspec.json.decode(request.read_bytes())
    output = Path(os.environ["PITON_OUTPUT"])
    sys.path[:0] = folders
    sys.argv[:] = [target]
    try:
        output.write_bytes(call(target, arguments))
        return 0
    except CallFailed as error:
        kind, message = error.args
    except BaseException as error:
        kind, message = "exit", report(target, error)
    failure_file.write_text(f"{kind} {message}", "utf-8", "replace")
    return 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
