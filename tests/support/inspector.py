"""Drive the inspector with Textual's pilot, and read it as a user does: from the screen."""

import asyncio
import os
import time
from unittest import mock

import pytest

from piton.control.project import Project
from piton.tui.app import Inspector


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def rows(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.rows)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def until(self, condition):
        deadline = time.monotonic() + 60
        while not (value := condition()):
            assert time.monotonic() < deadline, f"it never came true, with this:\n{self.screen}"
            await asyncio.sleep(0.05)
        return value

    async def sees(self, *texts):
        await self.until(lambda: (screen := self.screen) and all(text in screen for text in texts))

    async def row(self, *words):
        """The row that holds these words, once there is one."""
        return await self.until(
            lambda: next((r for r in self.rows if {*words} <= {*r.split()}), "")
        )

    async def decide(self, key, *shown, typed=""):
        """Press a key, read its dialog, type, and confirm."""
        await self.press(key)
        await self.sees("Enter confirms", *shown)
        await self.press(*typed, "enter")


@pytest.fixture
def inspect(project):
    """A decorator that runs its coroutine function at once, with a `User` at the inspector."""

    def decorate(scenario, run=None, size=(120, 40)):
        async def main():
            app = Inspector(Project(project.path, channel="tui"), run)
            async with app.run_test(size=size, notifications=True) as pilot:
                await scenario(User(pilot))

        # The runners that it starts inherit this.
        with mock.patch.dict(os.environ, project.env, clear=True):
            asyncio.run(main())

    return decorate
