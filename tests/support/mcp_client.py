"""Talk to `piton mcp` through the official client, which checks each result against its schema."""

import json
import os
from unittest import mock

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import Implementation

from piton.mcp.server import server
from piton.mcp.size_limits import RESULT_BYTES
from support.project import PITON


class Caller:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        (block,) = result.content
        assert not result.is_error, block.text
        assert len(block.text.encode()) <= RESULT_BYTES + 20
        assert json.loads(block.text) == result.structured_content
        return result.structured_content

    async def settled(self, tool, /, **arguments):
        """Call a tool that moves a run, and wait on as a model is told to."""
        now = await self(tool, **arguments)
        while now["state"] == "RUNNING":
            now |= await self("wait", run=now["run"], cursor=now["cursor"])
        return now

    async def error(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error and "a fault in Piton" not in result.content[0].text, result
        return result.content[0].text

    async def pages(self, tool, /, **arguments):
        pages = [await self(tool, **arguments)]
        while (offset := pages[-1].get("nodes", pages[-1])["next_offset"]) is not None:
            pages.append(await self(tool, **arguments, offset=offset))
        return pages


@pytest.fixture
def talk(project, monkeypatch):
    """A decorator that runs its coroutine function at once, with a `Caller`.

    With `words`, the server is the real program, started with them; else it is in this process.
    """
    monkeypatch.chdir(project.path)

    def decorate(conversation, words=None):
        async def main():
            target = server()
            if words is not None:
                place = {"env": project.env, "cwd": project.home}
                arguments = ["mcp", "--workspace", str(project.path), *words]
                target = StdioServerParameters(command=PITON, args=arguments, **place)
            name = Implementation(name="test-client", version="1")
            async with Client(target, client_info=name) as client:
                await conversation(Caller(client))

        with mock.patch.dict(os.environ, project.env, clear=True):
            anyio.run(main)

    return decorate
