"""Fast start-up and exit for Piton's own processes. Never used in a program that imports Piton."""

import atexit
import gc
import os
import sys
from collections.abc import Callable


def run_lean(main: Callable[[], None]) -> None:
    """Run a process's `main`, which should import what it needs only once it is called."""
    # Modules and a run's state are many small objects that live as long as the process. Garbage
    # collection while they load, and freeing them at exit, would take a tenth of a short run.
    gc.set_threshold(100_000, 20, 100)
    codes: list[int] = []
    # Registered first, so it runs last: after every thread has ended, and every other handler.
    atexit.register(_exit_without_cleanup, codes)
    _import_msgspec()
    try:
        main()
    except SystemExit as error:
        if isinstance(error.code, int):
            codes.append(error.code)
        raise
    codes.append(0)


def _import_msgspec() -> None:
    """Import msgspec without `typing_extensions`, which is slow to load and which it can skip."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            __import__("msgspec")
        finally:
            del sys.modules["typing_extensions"]


def _exit_without_cleanup(codes: list[int]) -> None:
    if codes:
        for stream in (sys.stdout, sys.stderr):
            if stream and not stream.closed:
                stream.flush()
        os._exit(codes[0])
