"""`python -m piton.execution.attempt RUN_FOLDER LAUNCH`: order.json in, result.json out."""

import gc
import signal
import sys
from importlib import import_module
from pathlib import Path


def load_msgspec() -> None:
    """It takes `typing_extensions` if that is installed, and gains nothing for the time."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import_module("msgspec")
        finally:
            del sys.modules["typing_extensions"]


def main(run_folder: str, number: str) -> None:
    from piton.execution.attempt.context import Stop
    from piton.execution.attempt.records import read_record, write_record
    from piton.execution.attempt.room import with_room
    from piton.execution.attempt.steps import perform
    from piton.execution.order import Order
    from piton.folder import RunFolder

    stop = Stop()
    signal.signal(signal.SIGTERM, stop.signalled)
    signal.signal(signal.SIGINT, stop.signalled)
    folder, launch = RunFolder(Path(run_folder).absolute()), int(number)
    order = read_record(folder, launch, Order)
    if order is None:
        sys.exit(f"{folder.attempt(launch)} holds no order.")
    result = perform(order, folder, stop)
    try:
        with_room(lambda: write_record(folder, launch, result))
    except OSError as error:
        sys.exit(f"the result cannot be written to {folder.attempt(launch)}: {error.strerror}.")


if __name__ == "__main__":
    # Every attempt pays for this process, whose collections at start and exit would free nothing.
    gc.set_threshold(100_000, 20, 100)
    load_msgspec()
    main(*sys.argv[1:])
    gc.freeze()
