"""The keys that decide something. Each asks if it must, records, and sees that the run goes on."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable

from piton.control.display import plain
from piton.control.pending import Pending
from piton.control.run import Run
from piton.errors import Refused
from piton.kernel.views import NodeView
from piton.tui.dialogs import Answer, Dialog
from piton.tui.sheets import request_lines, split

Ask = Callable[[Dialog], Awaitable[Answer | None]]


class Verbs:
    """Each gives what it did, or None if the user thought better of it."""

    def __init__(self, run: Run, node: NodeView | None, ask: Ask) -> None:
        self._run, self._node, self._ask = run, node, ask

    async def pause(self) -> str:
        await to_thread(self._run.pause)
        return "Paused. Nodes that are running go on to their end."

    async def resume(self) -> str:
        await to_thread(self._run.resume)
        return await self._drive(" ".join(["Resumed.", *self._run._unfit]))

    async def step(self) -> str:
        await to_thread(self._run.step)
        return await self._drive("One more node may start.")

    async def cancel(self) -> str | None:
        lines = ["This stops the nodes that are running, runs the clean-up and ends the run."]
        if answer := await self._ask(Dialog(f"Cancel {self._run.id}?", lines, "Cancel the run")):
            await to_thread(self._run.cancel, reason=answer.text, finish=False)
            return await self._drive("Cancelled.")
        return None

    async def approve(self) -> str | None:
        return await self._answer("Approve", "Approved", self._run.approve)

    async def deny(self) -> str | None:
        return await self._answer("Deny", "Denied", self._run.deny)

    async def retry(self) -> str | None:
        node = self._node
        nodes = [node.id] if node and node.status in ("failed", "cancelled") else []
        effect = await to_thread(self._run.retry, *nodes, dry_run=True)
        if not effect.rerun:
            raise Refused("nothing has failed or was cancelled, so there is nothing to retry.")
        lines = [plain(f"  {name}: {why}") for name, why in effect.rerun.items()]
        dialog = Dialog("Retry?", ["These run again:", *lines], "Retry")
        if answer := await self._ask(dialog):
            await to_thread(self._run.retry, *nodes, reason=answer.text)
            return await self._drive("Retrying.")
        return None

    async def message(self) -> str | None:
        node = self._node
        if node and node.status == "running" and node.kind in ("agent", "gate"):
            name, asked = node.id, "The agent gets this while it works."
        else:
            request = await self._open("question", "verdict")
            name, asked = request.node, request.text
        if answer := await self._ask(Dialog(f"To {name}", split(asked), "Send", field="Message")):
            await to_thread(self._run.send, name, answer.text)
            return await self._drive(f"Sent to {name}.")
        return None

    async def resolve(self) -> str | None:
        if doubted := (await to_thread(self._run.summary)).in_doubt:
            request = Pending(doubted, "reconcile", "It failed, but may have had its effect.")
        else:
            request = await self._open("reconcile", "conflict")
        done = "It happened" if request.reason == "reconcile" else "It is mended"
        dialog = Dialog(f"Resolve {request.node}", request_lines(request), done, "Run it again")
        if answer := await self._ask(dialog):
            happened = answer.button == done
            await to_thread(self._run.resolve, request.node, done=happened, reason=answer.text)
            return await self._drive(f"Resolved {request.node}.")
        return None

    async def _answer(self, verb: str, did: str, record: Callable[..., None]) -> str | None:
        request = await self._open("approval")
        title = f"{verb} {request.node}? (request {request.digest})"
        if answer := await self._ask(Dialog(title, request_lines(request), verb)):
            await to_thread(record, request.node, reason=answer.text, digest=request.digest)
            return await self._drive(f"{did} {request.node}.")
        return None

    async def _open(self, *reasons: str) -> Pending:
        """The request of the node under the cursor, or else the first of its kind."""
        found = [one for one in await to_thread(self._run.pending) if one.reason in reasons]
        if not found:
            raise Refused(f"no node is waiting for that ({' or '.join(reasons)}).")
        return next((one for one in found if self._node and one.node == self._node.id), found[0])

    async def _drive(self, said: str) -> str:
        try:
            await to_thread(self._run.detach)
        except Refused as refusal:
            raise Refused(f"{said} But no runner was started: {refusal}") from None
        return said
