"""What a package needs in order to offer an executor or an agent backend through an entry point."""

from piton.agents.protocol import (
    AgentError,
    Answer,
    Backend,
    Caller,
    Payer,
    Progress,
    Request,
    Resume,
)
from piton.execution.local import LocalExecutor
from piton.execution.order import Executor, Order
from piton.folder import RunFolder
from piton.graph.config import Agent, Config
from piton.graph.results import Failure, Result, Usage

__all__ = [
    "Agent",
    "AgentError",
    "Answer",
    "Backend",
    "Caller",
    "Config",
    "Executor",
    "Failure",
    "LocalExecutor",
    "Order",
    "Payer",
    "Progress",
    "Request",
    "Result",
    "Resume",
    "RunFolder",
    "Usage",
]
