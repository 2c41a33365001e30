"""What an agent backend is asked, and what it answers. This module is public.

A backend is a subclass of `Backend`, named in the entry point group `piton.backends`. It runs
inside the process of one attempt. It needs no timer: on a timeout or a cancel that process gets
SIGTERM, and everything it started is ended with it. It does not judge the answer either: Piton
writes the prompt, checks the schema and reads the workspace itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from msgspec import UNSET, Struct

from piton.graph.config import Agent, McpServer
from piton.graph.model import Tool
from piton.graph.results import Usage

__all__ = [
    "Agent",
    "AgentError",
    "Answer",
    "Backend",
    "Caller",
    "Payer",
    "Progress",
    "Request",
    "Resume",
    "Sandbox",
    "Usage",
]

# Given a command and the folders in which the program keeps its own state, returns the command
# that runs it confined to the workspace and those folders.
Sandbox = Callable[[Sequence[str], Sequence[Path]], Sequence[str]]


class Resume(Struct, frozen=True):
    """An earlier conversation to carry on."""

    # The last `Progress.conversation` that was reported.
    conversation: str
    # Sent in place of the prompt. If the conversation is gone, a new one gets the prompt.
    message: str


class Request(Struct, frozen=True, kw_only=True):
    # It includes the agent's `instructions`. The backend adds only the project's AGENTS.md.
    prompt: str
    agent: Agent
    # The top of the workspace or worktree, and the folder under it in which the agent starts.
    root: Path
    cwd: Path
    # The complete environment of the agent's program, with `agent.env` in it.
    env: Mapping[str, str]
    # An empty folder outside the run's, removed afterwards. A sandbox leaves it writable.
    scratch: Path
    # Folders in which the agent may change files. None at all makes it read-only.
    writable: tuple[Path, ...] = ()
    # Folders outside `root` that it must be able to read.
    readable: tuple[Path, ...] = ()
    tools: tuple[Tool, ...] = ()
    # The secrets in `env` that the node asked for. Its commands should see no other key.
    secrets: tuple[str, ...] = ()
    # Passed on where the program can enforce one. The prompt must ask for it as well.
    schema: dict[str, Any] | None = None
    budget_usd: float | None = None
    resume: Resume | None = None
    sandbox: Sandbox | None = None
    # Another node's conversation, to copy and continue. A backend that cannot copy one ignores
    # this and sends `prompt`, which quotes that conversation.
    fork: Resume | None = None
    # Empty unless `Backend.extras` offers them. The servers' secrets are in `env`.
    servers: dict[str, McpServer] = {}
    # One folder for each skill.
    skills: tuple[Path, ...] = ()

    @property
    def run_files(self) -> tuple[Path, ...]:
        """The run's folder for plans and notes, if the agent may write there.

        A read-only agent may write there only if its prompt names that folder.
        """
        folder = self.env.get("PITON_FILES")
        return (Path(folder),) if folder and (self.writable or folder in self.prompt) else ()


class Answer(Struct, frozen=True):
    """The agent's last message, which may be empty."""

    text: str
    # Set if the program returned a structured value apart from the text. It is not yet checked.
    value: Any = UNSET


class Progress(Struct, frozen=True):
    """All that is known so far. Each report replaces the one before it."""

    # Whatever the backend needs to carry this conversation on. It is stored, so it holds no key.
    # Report it only once the model has spoken: until then the prompt may not have been saved.
    conversation: str | None = None
    # Spent since `Backend.run` was called, follow-ups included.
    usage: Usage | None = None
    # The model that really ran.
    model: str | None = None
    # Whether this conversation began as a copy of `Request.fork`.
    forked: bool = False


class Payer(Struct, frozen=True):
    """The login or key that will be billed for an agent's work."""

    # Such as "the key in MY_KEY". It is shown to the user, so it never holds the key itself.
    name: str
    # Why the user may not expect this payer, and how to choose another.
    warning: str | None = None


class AgentError(Exception):
    """The agent gave no answer.

    `auth` stops further launches on the provider. `quota` makes the provider wait, until the Unix
    time `retry_at` if that is known, and uses no attempt. `start` means that the program could not
    be run at all, and `agent` is anything else.
    """

    def __init__(
        self,
        kind: Literal["auth", "quota", "start", "agent"],
        message: str,
        retry_at: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.retry_at = retry_at


class Caller(Protocol):
    """Piton's side of a conversation. Call it from the thread that called `Backend.run`."""

    def say(self, text: str) -> None:
        """Append to the transcript. The text carries its own line ends."""

    def report(self, progress: Progress) -> None:
        """Save progress at once, so that it outlasts a kill."""

    def messages(self) -> Sequence[str]:
        """What `piton send` has said since the last call. Never blocks; poll it while waiting."""

    def follow_up(self, answer: Answer) -> str | None:
        """Offer an answer. None accepts it; text is to be sent next, in the same conversation."""


class Backend(ABC):
    # Whether it takes `Caller.messages` while it runs, and whether it honours `Request.resume`.
    steers: ClassVar[bool] = False
    resumes: ClassVar[bool] = False
    # Names or globs of the provider's variables, and those among them whose values are secret.
    variables: ClassVar[tuple[str, ...]] = ()
    secrets: ClassVar[tuple[str, ...]] = ()

    def problems(self, agent: Agent) -> Sequence[str]:
        """What is wrong with an agent's settings. Asked when the config is read."""
        return ()

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        """What must be installed or set before this agent can run here. Asked by `piton doctor`."""
        return None

    def payer(self, agent: Agent, root: Path, env: Mapping[str, str]) -> Payer | None:
        """Who will be billed, or None if that is unknown. Asked before a run starts."""
        return Payer(f"the key in {agent.api_key_env}") if agent.api_key_env else None

    def extras(self, agent: Agent) -> Collection[str]:
        """Which of "mcp" and "skills" it can give the agent. A run that needs more is refused."""
        return ()

    def interactive(self, request: Request) -> tuple[Sequence[str], Mapping[str, str]] | None:
        """For `piton takeover`: the command and environment that open the program in a terminal.

        It opens `request.resume`, if that is set. None if the backend has no such program.
        """
        return None

    @abstractmethod
    def run(self, request: Request, caller: Caller) -> Answer:
        """Hold one conversation, and return the answer that `caller.follow_up` accepted.

        Raises `AgentError`. However it ends, it leaves no program running.
        """
