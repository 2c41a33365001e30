"""An ACP agent built on the protocol's own library. Each line of its prompt is an order.

ask KIND PATH    ask permission for a tool of that kind, and say what was chosen
bare KIND PATH   the same with no `locations`: PATH is an argument of the tool, unless it is -
wait             end the turn only once the file `go` exists
servers          say which MCP servers it was given
stop REASON      end the turn for that reason
login, quota     fail as an agent does when its provider refuses

With --methods=A,B it opens no session before `authenticate` with A. With --totals=turn or
--totals=session it spends 100 tokens a turn, and reports them for that span.
"""

import asyncio
import sys
from pathlib import Path

import acp
from acp import schema

CHOICES = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


FLAGS = dict(word.partition("=")[::2] for word in sys.argv[1:])
METHODS = FLAGS["--methods"].split(",") if "--methods" in FLAGS else []


class Agent:
    locked, tokens = bool(METHODS), 0

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        able = schema.AgentCapabilities(load_session="--loads" in sys.argv)
        return schema.InitializeResponse(
            protocol_version=protocol_version,
            agent_capabilities=able,
            auth_methods=[schema.AuthMethodAgent(id=name, name=name) for name in METHODS],
            field_meta={"defaultAuthMethodId": FLAGS.get("--default")},
        )

    async def authenticate(self, method_id, **_):
        if method_id != METHODS[0]:
            raise acp.RequestError.auth_required()
        self.locked = False
        return schema.AuthenticateResponse()

    async def new_session(self, mcp_servers=(), **_):
        self.servers = mcp_servers
        if self.locked:
            raise acp.RequestError.auth_required()
        return schema.NewSessionResponse(session_id="new")

    async def load_session(self, session_id, **_):
        if self.locked:
            raise acp.RequestError.auth_required()
        self.tokens = 200
        await self.say(session_id, "an old answer")
        return schema.LoadSessionResponse()

    async def prompt(self, session_id, prompt, **_):
        said, reason = [], "end_turn"
        for line in prompt[0].text.splitlines():
            match line.split():
                case ["ask" | "bare" as how, kind, path]:
                    call = schema.ToolCallUpdate(tool_call_id=line, kind=kind)
                    if how == "ask":
                        call.locations = [schema.ToolCallLocation(path=path)]
                    elif path != "-":
                        call.raw_input = {"file_path": path}
                    reply = await self.client.request_permission(
                        session_id=session_id, tool_call=call, options=CHOICES
                    )
                    said.append(reply.outcome.option_id)
                case ["servers"]:
                    said += [one.model_dump_json() for one in self.servers]
                case ["wait"]:
                    Path("waiting").touch()
                    while not Path("go").exists():
                        await asyncio.sleep(0.01)
                case ["stop", reason]:
                    pass
                case ["login"]:
                    raise acp.RequestError.auth_required()
                case ["quota"]:
                    raise acp.RequestError.internal_error({"details": "429 Too Many Requests"})
        await self.say(session_id, " ".join(said) or f"{session_id} heard: {prompt[0].text}")
        self.tokens = 100 + (self.tokens if FLAGS.get("--totals") == "session" else 0)
        usage = schema.Usage(total_tokens=self.tokens, input_tokens=self.tokens, output_tokens=0)
        return schema.PromptResponse(stop_reason=reason, usage=usage)

    async def say(self, session, text):
        block = schema.TextContentBlock(type="text", text=text)
        chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=block)
        await self.client.session_update(session_id=session, update=chunk)


if __name__ == "__main__":
    print("a banner that is not JSON", flush=True)
    asyncio.run(acp.run_agent(Agent()))
