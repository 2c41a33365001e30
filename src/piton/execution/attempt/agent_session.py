"""The work of agents and gates: one conversation, and the answer that ends it."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from piton import agents
from piton.agents.protocol import Agent, AgentError, Answer, Progress, Request, Resume
from piton.execution.attempt import answers, evidence, prompts
from piton.execution.attempt.context import Attempt, Failed
from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.attempt.process import STDOUT, Echo
from piton.graph.ansi import without_colour
from piton.graph.model import Tool
from piton.graph.results import Usage

TAIL_CHARS = 1000
ASKED = "You asked: "


def converse(attempt: Attempt, agent: Agent) -> None:
    backend = agents.backend(str(agent.backend))
    hear(attempt)
    # From here on money may be spent, so the cost is unknown until the backend says otherwise.
    attempt.save(usage=Usage())
    caller = _Caller(attempt)
    with tempfile.TemporaryDirectory(prefix="piton-", ignore_cleanup_errors=True) as scratch:
        request = _request(attempt, agent, Path(scratch), resumes=backend.resumes)
        try:
            with attempt.stop.at_once():
                answer = backend.run(request, caller)
        except AgentError as error:
            if error.kind != "agent" and attempt.progress.usage == Usage():
                attempt.save(usage=None)
            raise Failed(error.kind, error.message, retry_at=error.retry_at) from None
        finally:
            caller.transcript.end()
        if question := _question(attempt, answer):
            question = attempt.mask(question)
            attempt.save(exchange=(*attempt.progress.exchange, ASKED + question))
            attempt.note(outcome="blocked", question=question)
        else:
            take_answer(attempt, answer.text, answer.value)


def hear(attempt: Attempt) -> None:
    """Add the order's messages to the exchange. A launch that was cut short gets them again."""
    exchange = attempt.progress.exchange
    heard = set(takewhile(lambda line: not line.startswith(ASKED), reversed(exchange)))
    said = (attempt.mask(prompts.told(message)) for message in attempt.order.messages)
    attempt.save(exchange=(*exchange, *(line for line in said if line not in heard)))


def take_answer(attempt: Attempt, text: str, value: Any = UNSET) -> None:
    """Make the answer of an agent, a gate or a turn into the node's output and verdict."""
    # Colour goes first, since it can split a secret that the mask would then miss.
    text = attempt.mask(without_colour(text))
    try:
        output, verdict = answers.understand(attempt.node, text, value)
    except answers.BadAnswer as problem:
        raise Failed(problem.kind, f"the answer {problem}", text.strip()[-TAIL_CHARS:]) from None
    attempt.note(verdict=verdict)
    free = attempt.node.schema is None and isinstance(output, str)
    if free and (path := evidence.referenced_file(attempt, output)):
        if not path.stat().st_size:
            raise Failed("output", f"the answer is the file {path}, which is empty.")
        attempt.note(ref=evidence.keep_artifact(attempt, path))
    else:
        attempt.answer(output)


def _question(attempt: Attempt, answer: Answer) -> str | None:
    # A gate has a verdict for this.
    return None if attempt.node.kind == "gate" else answers.question_in(answer.text, answer.value)


def _request(attempt: Attempt, agent: Agent, scratch: Path, *, resumes: bool) -> Request:
    order, node, workdir = attempt.order, attempt.node, attempt.workdir
    maker = node.kind != "gate"
    # A reader that owes a file must be able to write it. The scope check holds it to that file.
    writer = maker and (node.scope != () or node.handoff or node.produces)
    usual: tuple[Tool, ...] = ("shell",) if maker and node.scope != () else ()
    conversation = attempt.progress.conversation if resumes else None

    def sandbox(argv: Sequence[str], state: Sequence[Path]) -> Sequence[str]:
        return workdir.wrap(argv, [*state, scratch])

    return Request(
        prompt=retry_if_disk_full(lambda: prompts.save_prompt(attempt)),
        agent=agent,
        root=workdir.root,
        cwd=workdir.cwd,
        env=attempt.environment(order),
        secrets=node.secrets,
        scratch=scratch,
        writable=(workdir.root,) if writer else (),
        readable=(attempt.folder.path,),
        tools=next(tools for tools in (node.tools, agent.tools, usual) if tools is not None),
        schema=answers.schema_for(node),
        budget_usd=order.budget_usd,
        resume=Resume(conversation, attempt.mask(prompts.continuation(order)))
        if conversation
        else None,
        sandbox=sandbox if order.sandbox else None,
    )


class _Caller:
    def __init__(self, attempt: Attempt) -> None:
        self.transcript = Echo(STDOUT, attempt.secrets)
        self._attempt = attempt
        self._inbox = attempt.folder.inbox(attempt.order.launch)
        self._read = 0
        self._reminded = False

    def say(self, text: str) -> None:
        self.transcript.write(text.encode(errors="replace"))

    def report(self, progress: Progress) -> None:
        known = self._attempt.progress
        self._attempt.save(
            conversation=progress.conversation or known.conversation,
            usage=progress.usage or known.usage,
            model=progress.model or known.model,
        )

    def messages(self) -> list[str]:
        try:
            with self._inbox.open("rb") as file:
                file.seek(self._read)
                # A last line with no end is still being written.
                *lines, _ = file.read().split(b"\n")
        except FileNotFoundError:
            return []
        attempt, messages = self._attempt, []
        for line in lines:
            self._read += len(line) + 1
            with suppress(msgspec.DecodeError):
                messages.append(attempt.mask(msgspec.json.decode(line, type=str)))
        if messages:
            attempt.save(exchange=(*attempt.progress.exchange, *map(prompts.told, messages)))
        return messages

    def follow_up(self, answer: Answer) -> str | None:
        attempt, node = self._attempt, self._attempt.node
        # A message that crossed with the answer must not be lost.
        if late := self.messages():
            return "\n\n".join(map(prompts.told, late))
        shaped = node.kind == "gate" or node.schema is not None or node.routes
        if self._reminded or not shaped or _question(attempt, answer) or self._out_of_budget():
            return None
        try:
            answers.understand(node, attempt.mask(answer.text), answer.value)
        except answers.BadAnswer as problem:
            self._reminded = True
            self.say(f"[reminder] The answer {problem}\n")
            return attempt.mask(prompts.reminder(node, problem))
        return None

    def _out_of_budget(self) -> bool:
        budget, usage = self._attempt.order.budget_usd, self._attempt.progress.usage
        return budget is not None and usage is not None and (usage.cost_usd or 0) >= budget
