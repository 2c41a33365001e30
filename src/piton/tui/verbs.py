"""The keys that change a run. Each shows a dialog if needed, applies a verb and starts a runner."""

import shlex
from asyncio import to_thread
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import msgspec

from piton.control import verbs
from piton.control.run import Run
from piton.control.servers import decide, start_runner
from piton.control.views.display import plain
from piton.control.views.node_detail import detail
from piton.control.views.pending import Pending
from piton.control.views.review import Revisable, revisable
from piton.errors import Refused, did_you_mean
from piton.graph.kinds import KINDS
from piton.kernel.views import NodeView
from piton.tui.dialogs import Answer, Dialog
from piton.tui.request_text import request_lines, revisable_lines
from piton.tui.text import Line

Ask = Callable[[Dialog], Awaitable[Answer | None]]
Subject = TypeVar("Subject", bound=Pending | Revisable)
# Text that was refused, by run, verb and node, so that it need not be typed again.
Unsent = dict[tuple[str, str, str], str]


class Verbs:
    """Each method returns a message for the user, or None if they closed its dialog."""

    def __init__(self, run: Run, node: NodeView | None, ask: Ask, unsent: Unsent) -> None:
        self._run, self._node, self._ask, self._unsent = run, node, ask, unsent

    async def press(self, verb: str) -> str | None:
        return await (getattr(self, verb)() if hasattr(self, verb) else self._do(verb))

    async def pause(self) -> str:
        return await self._do("pause") + " Nodes that are running go on to their end."

    async def other(self) -> str | None:
        """Any verb at all, typed as `rewind node=build files=true`."""
        kinds = {name: verbs.named(name) for name in verbs.names()}
        lines = [f"{name:<9}{' '.join(kind.__struct_fields__)}" for name, kind in kinds.items()]
        dialog = Dialog("Any verb", lines, "Do it", field="rewind node=build files=true")
        if not (answer := await self._ask(dialog)):
            return None
        try:
            name, *words = shlex.split(answer.text)
            given = dict(map(_argument, words))
            verb = msgspec.convert(given, kinds[name], strict=False)
        except KeyError:
            raise Refused(f'there is no verb "{name}".{did_you_mean(name, kinds)}') from None
        except ValueError as error:
            raise Refused(f"type a verb, then NAME=VALUE for each argument: {error}.") from None
        if "digest" in verb.__struct_fields__ and "digest" not in given:
            raise Refused(
                f"{name} answers a request. Use its key, or add the digest that is shown."
            )
        return await self._do(name, **msgspec.structs.asdict(verb))

    async def approve(self) -> str | None:
        def fits(one: Pending | Revisable) -> bool:
            return _is_gate(one) or (isinstance(one, Pending) and one.reason == "approval")

        found = self._nearest(list(filter(fits, await self._reviews())), "approval")
        if _is_gate(found):
            return await self._answer(
                found, "approve", "Overrule", "reason", "Why the gate is wrong"
            )
        return await self._answer(found, "approve", "Approve")

    async def deny(self) -> str | None:
        return await self._answer(await self._open("approval"), "deny", "Deny")

    async def revise(self) -> str | None:
        if not (found := [one for one in await self._reviews() if one.revise_to]):
            raise Refused(
                "no agent's work can be sent back now. That takes an open approval, a gate that "
                "refused the work, a loop with no rounds left, or a complete run."
            )
        one = self._nearest(found, "revise")
        hint = plain(f"What {', '.join(one.revise_to)} should change")
        return await self._answer(one, "revise", "Revise", "comment", hint)

    async def cancel(self) -> str | None:
        lines = ["This stops the nodes that are running, runs the clean-up and ends the run."]
        if answer := await self._ask(Dialog(f"Cancel {self._run.id}?", lines, "Cancel the run")):
            return await self._do("cancel", reason=answer.text)
        return None

    async def retry(self) -> str | None:
        node = self._node
        nodes = [node.id] if node and node.status in ("failed", "cancelled") else []
        effect = await to_thread(self._run.retry, *nodes, dry_run=True)
        if not effect.rerun:
            raise Refused("nothing has failed or was cancelled, so there is nothing to retry.")
        lines = [plain(f"  {name}: {why}") for name, why in effect.rerun.items()]
        dialog = Dialog("Retry?", ["These run again:", *lines], "Retry")
        if answer := await self._ask(dialog):
            return await self._do("retry", nodes=tuple(nodes), reason=answer.text)
        return None

    async def message(self) -> str | None:
        node = self._node
        if node and node.by_hand:
            raise Refused(f'{node.by_hand} has taken "{node.id}" over, so no agent is listening.')
        if node and node.status == "running" and KINDS[node.kind].uses_model:
            request = Pending(node.id, "question", "The agent gets this while it works.")
        elif node and not node.request and await self._takes_signal(node):
            request = Pending(node.id, "signal", "The signal is kept until the run gets there.")
        else:
            request = await self._open("question", "verdict", "signal")
        hint = "Value (optional)" if request.reason == "signal" else "Message"
        return await self._answer(
            request, "send", "Send", "text", "Answer" if request.kind == "ask" else hint
        )

    async def resolve(self) -> str | None:
        if doubted := (await to_thread(self._run.summary)).in_doubt:
            request = Pending(doubted, "reconcile", "It failed, but may have had its effect.")
        else:
            request = await self._open("reconcile", "conflict")
        done = "It happened" if request.reason == "reconcile" else "It is mended"
        dialog = Dialog(
            _title(f"Resolve {request.node}", request.digest),
            request_lines(request),
            done,
            "Run it again",
        )
        if answer := await self._ask(dialog):
            happened = answer.button == done
            to = {"node": request.node, "digest": request.digest or None}
            return await self._do("resolve", **to, done=happened, reason=answer.text)
        return None

    async def _answer(
        self,
        subject: Pending | Revisable,
        verb: str,
        button: str,
        argument: str = "reason",
        hint: str = "Reason (optional)",
    ) -> str | None:
        """Show the subject, and apply the verb with what is typed as its `argument`."""
        node, key = subject.node, (self._run.id, verb, subject.node)
        # An answer names the request that was on screen, so it is refused if that has changed.
        digest = subject.digest if isinstance(subject, Pending) else subject.failure_digest
        words = f"To {node}" if verb == "send" else f"{button} {node or 'the finished work'}?"
        text = self._unsent.get(key, "")
        dialog = Dialog(_title(words, digest), _lines(subject), button, field=hint, text=text)
        if not (answer := await self._ask(dialog)):
            return None
        self._unsent[key] = answer.text
        # A complete run has no digest, and the dialog may have been open for hours.
        if digest is None and subject not in await self._reviews():
            raise Refused("the run has changed since this was shown. Read it again.")
        said = await self._do(verb, node=node or None, digest=digest, **{argument: answer.text})
        del self._unsent[key]
        return said

    async def _reviews(self) -> list[Pending | Revisable]:
        return [*await to_thread(self._run.pending), *await to_thread(revisable, self._run)]

    async def _takes_signal(self, node: NodeView) -> bool:
        return (await to_thread(detail, self._run, node.id)).takes_signal

    async def _open(self, *reasons: str) -> Pending:
        found = [one for one in await to_thread(self._run.pending) if one.reason in reasons]
        return self._nearest(found, " or ".join(reasons))

    def _nearest(self, found: list[Subject], what: str) -> Subject:
        """That of the node under the cursor, or else the first."""
        if not found:
            raise Refused(f"no node is waiting for that ({what}).")
        return next((one for one in found if self._node and one.node == self._node.id), found[0])

    async def _do(self, name: str, /, **arguments: Any) -> str:
        verb = verbs.named(name)(**arguments)
        outcome = await to_thread(decide, verb, self._run)
        if verb.wants_runner:
            outcome = await to_thread(start_runner, self._run, outcome)
        if outcome.effect and arguments.get("dry_run"):
            return f"A dry run. These would run again: {', '.join(outcome.effect.rerun) or 'none'}."
        return " ".join([f"{outcome.message}.", *outcome.warnings])


def _is_gate(subject: Pending | Revisable) -> bool:
    return subject.reason == "verdict" if isinstance(subject, Pending) else subject.may_overrule


def _lines(subject: Pending | Revisable) -> Iterable[Line]:
    return request_lines(subject) if isinstance(subject, Pending) else revisable_lines(subject)


def _title(words: str, digest: str | None) -> str:
    return f"{words} (request {digest})" if digest else words


def _argument(word: str) -> tuple[str, Any]:
    """NAME=VALUE, where a list or a mapping is written as JSON."""
    name, value = word.split("=", 1)
    return name, msgspec.json.decode(value) if value.startswith(("[", "{")) else value
