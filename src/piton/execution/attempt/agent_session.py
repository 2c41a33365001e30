"""Run an agent or a gate through its backend, and record its answer as the node's output."""

import tempfile
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from piton import agents
from piton.agents.protocol import Agent, AgentError, Answer, Progress, Request, Resume
from piton.agents.skills import skill_folders
from piton.execution.attempt import answers, evidence, prompts
from piton.execution.attempt.context import Attempt, Failed
from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.attempt.process import STDOUT, MaskedStream
from piton.execution.attempt.run_and_call import plan_in
from piton.execution.order import Continued, Order
from piton.graph.ansi import without_colour
from piton.graph.expressions import as_data
from piton.graph.model import TOOLS, Tool
from piton.graph.results import Usage

TAIL_CHARS = 1000
ASKED = "You asked: "
NEXT_TASK = "That task is over. Here is the next one, whose rules replace the earlier rules."


def run_agent(attempt: Attempt, agent: Agent) -> None:
    backend = agents.backend(str(agent.backend))
    record_messages(attempt)
    # From here on money may be spent, so the cost is unknown until the backend says otherwise.
    attempt.save_progress(usage=Usage())
    caller = _Caller(attempt)
    with tempfile.TemporaryDirectory(prefix="piton-", ignore_cleanup_errors=True) as scratch:
        request = _request(attempt, agent, Path(scratch), resumes=backend.resumes)
        try:
            with attempt.stop.interruptible():
                answer = backend.run(request, caller)
        except AgentError as error:
            if error.kind != "agent" and attempt.progress.usage == Usage():
                attempt.save_progress(usage=None)
            raise Failed(error.kind, error.message, retry_at=error.retry_at) from None
        finally:
            caller.transcript.end()
            attempt.update_result(
                retold=bool(attempt.order.continued) and not attempt.progress.forked
            )
        if question := _question(attempt, answer):
            question = attempt.mask(question)
            attempt.add_to_exchange(ASKED + question)
            attempt.update_result(outcome="blocked", question=question)
        else:
            record_answer(attempt, answer.text, answer.value)


def record_messages(attempt: Attempt) -> None:
    """Add the order's messages to the exchange. A launch that was cut short gets them again."""
    exchange = attempt.progress.exchange
    heard = set(takewhile(lambda line: not line.startswith(ASKED), reversed(exchange)))
    said = (attempt.mask(prompts.user_message(message)) for message in attempt.order.messages)
    attempt.add_to_exchange(*(line for line in said if line not in heard))


def record_answer(attempt: Attempt, text: str, value: Any = UNSET) -> None:
    """Make the answer of an agent, a gate or a turn into the node's output and verdict."""
    # Colour goes first, since it can split a secret that the mask would then miss.
    text = attempt.mask(without_colour(text))
    try:
        output, verdict = answers.parse_answer(attempt.node, text, value)
        attempt.update_result(plan=plan_in(attempt, output))
    except answers.BadAnswer as problem:
        raise Failed(problem.kind, f"the answer {problem}", text.strip()[-TAIL_CHARS:]) from None
    attempt.update_result(verdict=verdict)
    is_free_text = attempt.node.schema is None and isinstance(output, str)
    if is_free_text and (path := evidence.referenced_file(attempt, output)):
        if not path.stat().st_size:
            raise Failed("output", f"the answer is the file {path}, which is empty.")
        attempt.update_result(ref=evidence.keep_artifact(attempt, path))
    else:
        attempt.set_output(output)


def _question(attempt: Attempt, answer: Answer) -> str | None:
    # A gate that cannot go on answers with the verdict `blocked` instead.
    return None if attempt.node.kind == "gate" else answers.question_in(answer.text, answer.value)


def _request(attempt: Attempt, agent: Agent, scratch: Path, *, resumes: bool) -> Request:
    order, node, workdir = attempt.order, attempt.node, attempt.workdir
    maker = node.kind != "gate"
    # A read-only node with `handoff` or `produces` must write those. Its scope allows no more.
    writer = maker and (node.scope != () or node.handoff or node.produces)
    skills = skill_folders(agent, Path(order.workspace))
    prompt = retry_if_disk_full(lambda: prompts.save_prompt(attempt))
    resume = fork = None
    if earlier := order.continued:
        if earlier.conversation:
            fork = Resume(earlier.conversation, f"{NEXT_TASK}\n\n{prompt}")
        prompt = attempt.mask(_retelling(earlier)) + prompt
        if not (fork and resumes):
            attempt.folder.prompt(order.launch).write_text(prompt, "utf-8")
    if resumes and (conversation := attempt.progress.conversation):
        resume = Resume(conversation, attempt.mask(prompts.continuation(order)))
    return Request(
        prompt=prompt,
        agent=agent,
        root=workdir.root,
        cwd=workdir.cwd,
        env=attempt.environment(order),
        secrets=node.secrets,
        scratch=scratch,
        writable=(workdir.root,) if writer else (),
        readable=(attempt.folder.path, *skills),
        tools=granted_tools(order, agent),
        servers=order.servers,
        skills=skills,
        fork=fork,
        schema=answers.schema_for(node),
        budget_usd=order.budget_usd,
        resume=resume,
        sandbox=(lambda argv, own: workdir.wrap(argv, [*own, scratch])) if order.sandbox else None,
    )


def granted_tools(order: Order, agent: Agent) -> tuple[Tool, ...]:
    """The built-in tools, without the MCP servers."""
    node = order.node
    listed = agent.tools if node.tools is None else node.tools
    if listed is None:
        return ("shell",) if node.kind != "gate" and node.scope != () else ()
    return tuple(tool for tool in TOOLS if tool in listed)


def _retelling(earlier: Continued) -> str:
    parts = [
        f'You are carrying on from the step "{earlier.node}". This is what it was asked, and what '
        "it answered.",
        as_data(f"the prompt of {earlier.node}", earlier.prompt),
        as_data(f"the answer of {earlier.node}", earlier.answer),
        NEXT_TASK,
    ]
    return "".join(f"{part}\n\n" for part in parts)


class _Caller:
    """The callbacks that a backend makes while it runs: see `protocol.Caller`."""

    def __init__(self, attempt: Attempt) -> None:
        self.transcript = MaskedStream(STDOUT, attempt.secrets)
        self._attempt = attempt
        self._inbox = attempt.folder.inbox(attempt.order.launch)
        self._read = 0
        self._reminded = False

    def say(self, text: str) -> None:
        self.transcript.write(text.encode(errors="replace"))

    def report(self, progress: Progress) -> None:
        known = self._attempt.progress
        self._attempt.save_progress(
            conversation=progress.conversation or known.conversation,
            usage=progress.usage or known.usage,
            model=progress.model or known.model,
            forked=progress.forked or known.forked,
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
            attempt.add_to_exchange(*map(prompts.user_message, messages))
        return messages

    def follow_up(self, answer: Answer) -> str | None:
        attempt, node = self._attempt, self._attempt.node
        # A message may have arrived while the agent was giving its answer.
        if late := self.messages():
            return "\n\n".join(map(prompts.user_message, late))
        has_format = node.kind == "gate" or node.schema is not None or bool(node.routes)
        has_format |= attempt.order.planning is not None
        if self._reminded or not has_format or _question(attempt, answer) or self._out_of_budget():
            return None
        try:
            plan_in(attempt, answers.parse_answer(node, attempt.mask(answer.text), answer.value)[0])
        except answers.BadAnswer as problem:
            self._reminded = True
            self.say(f"[reminder] The answer {problem}\n")
            return attempt.mask(prompts.reminder(attempt.order, problem))
        return None

    def _out_of_budget(self) -> bool:
        budget, usage = self._attempt.order.budget_usd, self._attempt.progress.usage
        return budget is not None and usage is not None and (usage.cost_usd or 0) >= budget
