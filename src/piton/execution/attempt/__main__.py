"""`python -m piton.execution.attempt RUN_FOLDER LAUNCH`: order.json in, result.json out.

With no arguments it is the fork server, whose children each do the same.
"""

import signal
import sys
from pathlib import Path

from piton.startup import run_lean


def main(run_folder: str, number: str) -> None:
    from piton.execution.attempt.context import StopSignal
    from piton.execution.attempt.disk_full import retry_if_disk_full
    from piton.execution.attempt.launch_files import read_record, write_record
    from piton.execution.attempt.steps import perform
    from piton.execution.order import Order
    from piton.folder import RunFolder

    stop = StopSignal()
    signal.signal(signal.SIGTERM, stop.signalled)
    signal.signal(signal.SIGINT, stop.signalled)
    folder, launch = RunFolder(Path(run_folder).absolute()), int(number)
    order = read_record(folder, launch, Order)
    if order is None:
        sys.exit(f"{folder.attempt(launch)} holds no order.")
    result = perform(order, folder, stop)
    try:
        retry_if_disk_full(lambda: write_record(folder, launch, result))
    except OSError as error:
        sys.exit(f"the result cannot be written to {folder.attempt(launch)}: {error.strerror}.")


def _arguments() -> list[str]:
    if len(sys.argv) > 1:
        return sys.argv[1:]
    from piton.execution.attempt.fork_server import serve

    return serve()


if __name__ == "__main__":
    run_lean(lambda: main(*_arguments()))
