"""Whether an attempt has left a process running, such as a server that a check started."""

import os
import sys

from piton.execution.keeper import processes


def may_have_left_a_process() -> bool:
    """Asked by the attempt's own process. True wherever the answer is not known."""
    launch = os.environb.get(processes.LAUNCH, b"").rpartition(b",")[2]
    # On macOS this would need psutil, and its system frameworks are unsafe in a forked process.
    if sys.platform != "linux" or not launch:
        return True
    tree = processes.ProcessTree(
        launch, os.getpgrp(), os.getsid(0), processes.start_of(os.getpid())
    )
    return bool(tree.members(processes.snapshot()))
