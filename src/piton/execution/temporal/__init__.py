"""Run attempts on other machines, as Temporal activities. The journal stays the only authority.

    runner   dispatcher -> dispatch -> sending, snapshots
                            | server, messages, and the store for whatever is large
    worker   worker -> worker_job -> worker_repository, a local executor, worker_result

Three rules keep two copies of a node from running at once:

1. A launch is one activity, with no retries, under an id that can be used only once.
2. A worker starts nothing until the server has acknowledged a heartbeat. So an activity that
   ends with no heartbeat on record never started.
3. Each acknowledged heartbeat is a lease that runs out before the server gives the activity up.
   The watchdog then kills the launch, whether the worker is dead, frozen or cut off.
"""

from importlib.util import find_spec

from piton.errors import missing_extra
from piton.execution.order import Executor
from piton.folder import RunFolder
from piton.graph.config import Config


def executor(folder: RunFolder, token: str, config: Config) -> Executor:
    """The entry point: an `order.ExecutorFactory`."""
    require_extra()
    from piton.execution.temporal.dispatcher import Dispatcher
    from piton.execution.temporal.settings import read_settings

    return Dispatcher(folder, read_settings(config))


def require_extra() -> None:
    if not (find_spec("temporalio") and find_spec("fsspec")):
        raise missing_extra("temporal")
