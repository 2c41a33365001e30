"""Starting and leaving quickly, for Piton's own processes. A host program is never touched."""

import atexit
import gc
import os
import sys
from collections.abc import Callable


def run_lean(main: Callable[[], None]) -> None:
    """Run a process's `main`, which should import what it needs only once it is called."""
    # Modules and a run's state are many small objects that live as long as the process. To look
    # them over for cycles while they load, and to free them at exit, is a tenth of a short run.
    gc.set_threshold(100_000, 20, 100)
    codes: list[int] = []
    # Registered first, so it runs last: after every thread has ended, and every other handler.
    atexit.register(_leave, codes)
    _load_msgspec()
    try:
        main()
    except SystemExit as leaving:
        if isinstance(leaving.code, int):
            codes.append(leaving.code)
        raise
    codes.append(0)


def _load_msgspec() -> None:
    """It takes `typing_extensions` if that is installed, and gains nothing for the time."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            __import__("msgspec")
        finally:
            del sys.modules["typing_extensions"]


def _leave(codes: list[int]) -> None:
    if codes:
        for stream in (sys.stdout, sys.stderr):
            if stream and not stream.closed:
                stream.flush()
        os._exit(codes[0])
