"""A run's events as spans: the run, each node under it, and each launch under its node.

Names and `gen_ai.*` attributes follow OpenTelemetry's GenAI conventions. A failure's message is
left out as outputs are, since it may quote a command, an answer or a log.
"""

import json
import os
from importlib.metadata import version
from typing import Any, NamedTuple

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from piton.control.traces.ids import TraceIds
from piton.control.views import logs
from piton.control.views.replay import Replay, Served, served
from piton.folder import RunFolder
from piton.graph.expressions import as_text
from piton.graph.results import INLINE_BYTES, Result, Usage
from piton.kernel import events as ev
from piton.kernel.state import Instance

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# The conventions' names for these backends' providers. Any other backend keeps its own name.
_PROVIDERS = {"claude": "anthropic", "codex": "openai"}

Attributes = dict[str, Any]


class _Open(NamedTuple):
    """A span that has begun."""

    id: int
    parent: int | None
    name: str
    at: float
    attributes: Attributes


class Spans:
    def __init__(self, folder: RunFolder, replay: Replay) -> None:
        self._folder, self._replay, self._state = folder, replay, replay.state
        created = self._state.created
        self._ids = TraceIds(folder, created)
        self._resource = Resource.create()
        if str(self._resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            self._resource = self._resource.merge(Resource({SERVICE_NAME: "piton"}))
        self._scope = InstrumentationScope("piton", version("piton-graph"))
        self._captures = os.environ.get(CAPTURE, "").lower() in (
            "true",
            "span_only",
            "span_and_event",
        )
        self._root = self._open_run(self._ids.outer_span, created.at)
        # None while the run has ended. A span is sent only once, so a retry gets a new one.
        self._run: _Open | None = self._root
        self._nodes: dict[str, _Open] = {}
        self._launches: dict[int, _Open] = {}

    def ended_by(self, event: ev.Event) -> list[ReadableSpan]:
        """Call it with each event of the replay."""
        if self._run is None:
            if self._state.ended:
                return []
            self._run = self._open_run(self._root.id, event.at)
        ended = [
            self._close(node, event.at, {"piton.node.status": "replaced"})
            for old in self._replay.retired
            if (node := self._nodes.pop(old.address, None))
        ]
        match event:
            case ev.Opened() | ev.Waiting():
                self._open_node(self._state.nodes[event.node], event.at)
            case ev.Started():
                self._launches[self._state.seq] = self._open_launch(event)
            case ev.Finished():
                ended.append(self._close_launch(event))
            case ev.Ended() if event.node in self._nodes or event.status == "failed":
                node = self._open_node(self._state.nodes[event.node], event.at)
                del self._nodes[event.node]
                error = event.failure.kind if event.failure and event.status == "failed" else None
                ended.append(
                    self._close(node, event.at, {"piton.node.status": event.status}, error)
                )
            case ev.Settled() if self._state.ended:
                reason = (event.reason or "failed") if event.state == "FAILED" else None
                ended.append(
                    self._close(self._run, event.at, {"piton.run.state": event.state}, reason)
                )
                self._run = None
        return ended

    def _open_run(self, parent: int | None, at: float) -> _Open:
        name = self._state.root.plan.graph.name
        attributes = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": name}
        span = self._ids.span(f"run {self._state.seq}")
        return _Open(span, parent, f"invoke_workflow {name}", at, attributes)

    def _open_node(self, one: Instance, at: float) -> _Open:
        if one.address not in self._nodes:
            parent = self._nodes.get(one.parent or "") or self._run or self._root
            span = self._ids.span(f"node {self._state.seq}")
            attributes = {
                "piton.node.id": one.address,
                "piton.node.kind": one.node.kind,
                "piton.node.round": one.round,
            }
            # The path has no item in it, so that a backend can group spans by name.
            self._nodes[one.address] = _Open(span, parent.id, one.path, at, attributes)
        return self._nodes[one.address]

    def _open_launch(self, event: ev.Started) -> _Open:
        node = self._open_node(self._state.nodes[event.node], event.at)
        name, attributes = f"{event.task} {node.name}", {"piton.attempt": event.attempt}
        if agent := served(self._state, event):
            name, attributes = f"invoke_agent {agent.agent}", attributes | _of_agent(agent)
        span = self._ids.launch(self._state.seq)
        return _Open(span, node.id, name, event.at, node.attributes | attributes)

    def _close_launch(self, event: ev.Finished) -> ReadableSpan:
        launch, result = self._launches.pop(event.launch), event.result
        attributes: Attributes = {
            "piton.outcome": result.outcome,
            "piton.verdict": result.verdict,
            "piton.cached_from": result.cached,
            "process.exit.code": result.exit_code,
        }
        if "gen_ai.agent.name" in launch.attributes:
            attributes |= _of_usage(result.usage or Usage()) | {
                "gen_ai.response.model": result.model
            }
            if self._captures:
                attributes |= self._messages(event.launch, result)
        # A result that waited for a resumed runner is recorded long after its process ended.
        end = min(launch.at + result.duration, event.at) if result.duration else event.at
        error = result.failure.kind if result.failure else None
        return self._close(launch, end, attributes, "lost" if result.outcome == "lost" else error)

    def _messages(self, launch: int, result: Result) -> Attributes:
        """The prompt and the answer as they are stored, which is with secrets masked."""
        root = self._folder.path
        prompt = logs.head_within(root, self._folder.prompt(launch), INLINE_BYTES)
        found = {"gen_ai.input.messages": _message("user", prompt.decode(errors="replace"))}
        answer = result.output
        if result.ref:
            answer = logs.head_within(root, result.ref.path, INLINE_BYTES).decode(errors="replace")
        if answer is not None:
            said = _message("assistant", as_text(answer), finish_reason="stop")
            found["gen_ai.output.messages"] = said
        return found

    def _close(
        self, span: _Open, at: float, more: Attributes, error: str | None = None
    ) -> ReadableSpan:
        attributes = (
            span.attributes | more | {"piton.run.id": self._folder.run, "error.type": error}
        )
        return ReadableSpan(
            span.name,
            self._context(span.id),
            self._context(span.parent) if span.parent else None,
            self._resource,
            {name: value for name, value in attributes.items() if value is not None},
            status=Status(StatusCode.ERROR if error else StatusCode.UNSET),
            start_time=int(span.at * 1e9),
            end_time=int(max(at, span.at) * 1e9),
            instrumentation_scope=self._scope,
        )

    def _context(self, span: int) -> SpanContext:
        return SpanContext(self._ids.trace, span, False, TraceFlags(TraceFlags.SAMPLED))


def _of_agent(agent: Served) -> Attributes:
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": agent.agent,
        "gen_ai.provider.name": _PROVIDERS.get(agent.backend, agent.backend),
        "gen_ai.request.model": agent.model,
        "piton.tier": agent.tier,
    }


def _of_usage(usage: Usage) -> Attributes:
    found = {"gen_ai.usage.total_tokens": usage.tokens or None, "piton.cost_usd": usage.cost_usd}
    if usage.output_tokens is not None:
        found["gen_ai.usage.input_tokens"] = max(usage.tokens - usage.output_tokens, 0)
        found["gen_ai.usage.output_tokens"] = usage.output_tokens
    return found


def _message(role: str, text: str, **more: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}], **more}])
