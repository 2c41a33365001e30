"""The keys that change a run. Each shows a dialog if needed, applies a verb and starts a runner."""

import shlex
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from piton.control import verbs
from piton.control.run import Run
from piton.control.servers import decide, start_runner
from piton.control.views.display import plain
from piton.control.views.pending import Pending
from piton.errors import Refused, did_you_mean
from piton.graph.kinds import KINDS
from piton.kernel.views import NodeView
from piton.tui.dialogs import Answer, Dialog
from piton.tui.tab_contents import request_lines, split

Ask = Callable[[Dialog], Awaitable[Answer | None]]


class Verbs:
    """Each method returns a message for the user, or None if they closed its dialog."""

    def __init__(self, run: Run, node: NodeView | None, ask: Ask) -> None:
        self._run, self._node, self._ask = run, node, ask

    async def press(self, verb: str) -> str | None:
        if verb in ("approve", "deny"):
            return await self._answer(verb)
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
        if node and node.status == "running" and KINDS[node.kind].uses_model:
            request = Pending(node.id, "question", "The agent gets this while it works.")
        else:
            request = await self._open("question", "verdict", "signal")
        dialog = Dialog(
            _title(f"To {request.node}", request), split(request.text), "Send", field="Message"
        )
        if answer := await self._ask(dialog):
            return await self._do(
                "send", node=request.node, digest=request.digest, text=answer.text
            )
        return None

    async def resolve(self) -> str | None:
        if doubted := (await to_thread(self._run.summary)).in_doubt:
            request = Pending(doubted, "reconcile", "It failed, but may have had its effect.")
        else:
            request = await self._open("reconcile", "conflict")
        done = "It happened" if request.reason == "reconcile" else "It is mended"
        dialog = Dialog(
            _title(f"Resolve {request.node}", request), request_lines(request), done, "Run it again"
        )
        if answer := await self._ask(dialog):
            happened = answer.button == done
            return await self._do("resolve", **_to(request), done=happened, reason=answer.text)
        return None

    async def _answer(self, verb: str) -> str | None:
        request, button = await self._open("approval"), verb.title()
        title = _title(f"{button} {request.node}?", request)
        if answer := await self._ask(Dialog(title, request_lines(request), button)):
            return await self._do(verb, **_to(request), reason=answer.text)
        return None

    async def _open(self, *reasons: str) -> Pending:
        """The request of the node under the cursor, or else the first of its kind."""
        found = [one for one in await to_thread(self._run.pending) if one.reason in reasons]
        if not found:
            raise Refused(f"no node is waiting for that ({' or '.join(reasons)}).")
        return next((one for one in found if self._node and one.node == self._node.id), found[0])

    async def _do(self, name: str, /, **arguments: Any) -> str:
        verb = verbs.named(name)(**arguments)
        outcome = await to_thread(decide, verb, self._run)
        if verb.wants_runner:
            outcome = await to_thread(start_runner, self._run, outcome)
        if outcome.effect and arguments.get("dry_run"):
            return f"A dry run. These would run again: {', '.join(outcome.effect.rerun) or 'none'}."
        return " ".join([f"{outcome.message}.", *outcome.warnings])


def _to(request: Pending) -> dict[str, str | None]:
    """An answer names the request that was on screen, so it is refused if that has changed."""
    return {"node": request.node, "digest": request.digest or None}


def _title(words: str, request: Pending) -> str:
    return f"{words} (request {request.digest})" if request.digest else words


def _argument(word: str) -> tuple[str, Any]:
    """NAME=VALUE, where a list or a mapping is written as JSON."""
    name, value = word.split("=", 1)
    return name, msgspec.json.decode(value) if value.startswith(("[", "{")) else value
