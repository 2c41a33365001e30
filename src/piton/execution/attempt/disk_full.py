"""Wait for space when the disk is full, so that an attempt does not lose its work."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from piton.execution.receipts import DISK_FULL, DISK_FULL_NOTICE

RETRY = 0.5

T = TypeVar("T")


def retry_if_disk_full(write: Callable[[], T]) -> T:
    """Call `write` until the disk takes it. A timeout or a stop still ends the attempt."""
    notice = DISK_FULL_NOTICE
    while True:
        try:
            return write()
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
        with suppress(OSError):
            os.write(2, notice)
        notice = b""
        time.sleep(RETRY)
