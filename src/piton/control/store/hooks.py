"""The config's hooks: commands that run on certain events. A failing hook harms no run."""

import logging
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import msgspec

from piton.execution.commands import arguments, exit_message
from piton.folder import RunFolder
from piton.graph.config import HookEvent
from piton.graph.model import Command
from piton.kernel import events as ev
from piton.kernel.state import State

# How long one hook may take, and how long all that are left may hold up Piton's exit.
HOOK_SECONDS = 10.0
_log = logging.getLogger("piton")


class Hooks:
    """Runs hooks one after another, on a thread, so that none holds up a node."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._thread = ThreadPoolExecutor(1)
        self._deadline = float("inf")

    def __enter__(self) -> "Hooks":
        return self

    def __exit__(self, *_: object) -> None:
        self._deadline = time.monotonic() + HOOK_SECONDS
        self._thread.shutdown()

    def tell(self, state: State, events: list[ev.Event]) -> None:
        for event in events:
            name, facts = _notice(state, event)
            if name and (command := state.config.hooks.get(name)):
                about = {
                    "event": name,
                    "run": self._folder.run,
                    "name": state.root.plan.graph.name,
                    "workspace": state.workspace,
                    "runs_root": str(self._folder.path.parent),
                    "at": event.at,
                }
                notice = msgspec.json.encode(about | facts) + b"\n"
                self._thread.submit(self._call, name, command, notice, state.workspace)

    def _call(self, name: str, command: Command, notice: bytes, workspace: str) -> None:
        seconds = min(HOOK_SECONDS, self._deadline - time.monotonic())
        if trouble := _run(command, notice, workspace, seconds) if seconds > 0 else "no time left":
            _log.warning(
                "warning: the %s hook failed (%s). The run is not affected.", name, trouble
            )


def _run(command: Command, notice: bytes, workspace: str, seconds: float) -> str | None:
    try:
        process = subprocess.Popen(
            arguments(command),
            cwd=workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return str(error)
    with process:
        try:
            process.communicate(notice, seconds)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            return f"it was still running after {seconds:.0f}s"
    return exit_message(process.returncode) if process.returncode else None


def _asks_a_person(state: State, event: ev.Waiting) -> bool:
    asking = state.nodes.get(event.node)
    is_ask = asking is not None and asking.node.kind == "ask"
    return is_ask or event.request.reason in ("approval", "signal")


def _notice(state: State, event: ev.Event) -> tuple[HookEvent | None, dict[str, Any]]:
    match event:
        case ev.Waiting() if _asks_a_person(state, event):
            return "approval", {"node": event.node, "request": event.request}
        case ev.Ended(status="failed", final=True):
            return "node_failed", {"node": event.node, "failure": event.failure}
        case ev.Settled():
            facts = {"state": event.state, "reason": event.reason, "detail": event.detail}
            ended = event.state in ("COMPLETE", "FAILED")
            return "run_ended" if ended else "run_parked", facts | {"outputs": event.outputs}
    return None, {}
