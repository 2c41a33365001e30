"""`piton takeover`: a person does an agent node's work, in the agent's program or in a shell.

The other side is `execution/attempt/by_hand.py`. It needs a terminal, so it is no `Verb`.
"""

import fcntl
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from piton import agents
from piton.agents.protocol import AgentError, Request, Resume
from piton.agents.skills import skill_folders
from piton.control.running.background import detach
from piton.control.store.handles import RunHandle
from piton.control.store.identity import masked
from piton.control.store.variables import runner_shell
from piton.errors import Refused, Unavailable
from piton.execution.attempt import answers
from piton.execution.attempt.agent_session import granted_tools
from piton.execution.attempt.launch_files import read_record
from piton.execution.attempt.takeover_files import Left, Place, TakeoverFiles
from piton.execution.environment import LAUNCH, environment
from piton.execution.order import Order
from piton.folder import write_atomic
from piton.graph.results import Failure
from piton.kernel import commands as cmd
from piton.kernel.state import Instance, State
from piton.runner import lock

POLL = 0.1
# Seconds from SIGHUP to SIGKILL for the person's program.
GRACE = 2.0
# A runner that keeps dying will not get to the node.
MAX_RUNNERS = 3


def record(run: RunHandle, node: str, reason: str) -> str:
    """Have the node's agent stopped, and return the node's address.

    If the node is taken over already, as after a terminal was closed, nothing is recorded.
    """
    with run.journal() as journal:
        state, by = journal.state, run.author(journal, reason, grants=True)
        run.require_in_place(state)
        instance = state.find(node)
        if not (by.person and instance.by_hand and instance.status == "running"):
            run.commit(journal, [cmd.TakeOver(instance.address, by=by)])
    return instance.address


def wait_until_ready(run: RunHandle, address: str) -> "Takeover":
    for state in _states(run):
        instance = state.find(address)
        launch = instance.launches[-1] if instance.launches else 0
        files = TakeoverFiles(run.folder, launch)
        if files.place.exists() and not files.left.exists() and lock.is_held(files.attempt_lock):
            return Takeover(run, launch)
        if state.settled or not (instance.by_hand and instance.status in ("ready", "running")):
            break
    why = f"failed: {instance.failure.message}" if instance.failure else f"is {instance.status}."
    why = f"waits for an answer ({instance.request.reason})." if instance.request else why
    raise Refused(
        f'"{address}" cannot be opened yet: it {why} `piton next {run.id}` says what the run '
        "needs first. Then take the node over again."
    )


class Takeover:
    def __init__(self, run: RunHandle, launch: int) -> None:
        order = read_record(run.folder, launch, Order)
        assert order is not None
        self._run, self._order, self._files = run, order, TakeoverFiles(run.folder, launch)
        self._place = msgspec.json.decode(self._files.place.read_bytes(), type=Place)
        self._used_agent = False
        self.node, self.person = order.address, order.by_hand
        self.folder, self.prompt = Path(self._place.cwd), run.folder.prompt(launch)

    @property
    def needs_answer(self) -> bool:
        """Whether the node's work is its answer, or that must have a certain form."""
        node = self._order.node
        return bool(node.scope == () or node.schema or node.routes or self._order.planning)

    def problem_with(self, answer: str) -> str | None:
        return answers.problem_with(self._order.node, answer)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep a second terminal out."""
        with self._files.person_lock.open("a") as held:
            try:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refused(
                    f'{self.person} has "{self.node}" open in another terminal. Leave it there.'
                ) from None
            yield

    def work(self, *, shell: bool, opening: Callable[[str], None]) -> None:
        """Run the program until the person leaves. `opening` is told what is opened."""
        own = runner_shell(self._run.state().options.env_file).variables
        with tempfile.TemporaryDirectory(prefix="piton-", ignore_cleanup_errors=True) as scratch:
            program = None if shell else self._agents_program(own, Path(scratch))
            self._used_agent = program is not None
            argv, env = program or (
                [own.get("SHELL") or "/bin/sh"],
                {**own, **self._order.env, **self._place.env},
            )
            opening(Path(argv[0]).name)
            code = self._run_while_awaited(argv, {**env, "PWD": str(self.folder)})
        # A shell exits with the code of its last command, which says nothing of the work.
        if code < 0 or (code and program):
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise Refused(
                f'{Path(argv[0]).name} {how}, so nothing was judged, and "{self.node}" still waits '
                f"for you. Take it over again{'' if shell else ', or add --shell'}."
            )

    def hand_back(self, answer: str | None) -> Failure | None:
        """Have the scope and checks judge the work. Returns why it failed, if it did."""
        text = answer or f"{self.person} did this work by hand."
        left = Left(masked(self._run.state(), text), self._used_agent)
        self._require_awaited()
        write_atomic(self._files.left, msgspec.json.encode(left))
        launch = self._order.launch
        for state in _states(self._run):
            everyone = (*filter(None, [state.nodes.get(self.node)]), *state.history)
            instance = next(one for one in everyone if launch in one.launches)
            if launch not in state.launches and (state.settled or not _is_merging(instance)):
                break
        result = instance.result
        if result and result.outcome in ("lost", "interrupted"):
            raise self._stopped()
        next_attempt = instance.attempt > self._order.attempt
        return instance.failures[-1] if next_attempt else instance.failure

    def _agents_program(
        self, own: Mapping[str, str], scratch: Path
    ) -> tuple[Sequence[str], Mapping[str, str]] | None:
        order, place, agent = self._order, self._place, self._order.agent
        assert agent is not None
        skills = skill_folders(agent, Path(order.workspace))
        env = environment(order, own) | place.env
        env.pop(LAUNCH, None)
        request = Request(
            prompt="",
            agent=agent,
            root=Path(place.root),
            cwd=self.folder,
            env=env,
            scratch=scratch,
            writable=() if order.node.scope == () else (Path(place.root),),
            readable=(self._run.path, *skills),
            tools=granted_tools(order, agent),
            secrets=order.node.secrets,
            resume=Resume(place.conversation, "") if place.conversation else None,
            servers=order.servers,
            skills=skills,
        )
        try:
            return agents.backend(str(agent.backend)).interactive(request)
        except AgentError as error:
            raise Refused(f"{error.message} The node waits for you; --shell needs none.") from None

    def _run_while_awaited(self, argv: Sequence[str], env: Mapping[str, str]) -> int:
        # Ctrl-C is meant for the program. Unlike SIG_IGN, a handler is not inherited.
        keys = (signal.SIGINT, signal.SIGQUIT)
        handlers = [signal.signal(number, lambda *_: None) for number in keys]
        try:
            with subprocess.Popen(argv, cwd=self.folder, env=env) as child:
                while child.poll() is None and lock.is_held(self._files.attempt_lock):
                    time.sleep(POLL)
                child.send_signal(signal.SIGHUP)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(GRACE)
                child.kill()
        finally:
            for number, handler in zip(keys, handlers, strict=True):
                signal.signal(number, handler)
        self._require_awaited()
        return child.returncode

    def _require_awaited(self) -> None:
        if not lock.is_held(self._files.attempt_lock):
            raise self._stopped()

    def _stopped(self) -> Refused:
        return Refused(
            f'"{self.node}" was stopped before your work was judged, as by a cancel, an amendment '
            "or Ctrl-C in its runner. Your saved files are kept. To go on, take it over again."
        )


def _is_merging(instance: Instance) -> bool:
    active = instance.status in ("ready", "running") and not instance.retired
    return active and instance.task != "work"


def _states(run: RunHandle) -> Iterator[State]:
    """The run's state, again and again. A runner is started whenever the run has none."""
    started = 0
    while True:
        state = run.state()
        if not (state.settled or run.live) and detach(run, wait=False):
            started += 1
        if started > MAX_RUNNERS:
            raise Unavailable(f"the run's runner keeps stopping. See {run.path / 'runner.log'}.")
        yield state
        time.sleep(POLL)
