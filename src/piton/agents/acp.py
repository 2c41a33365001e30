"""Any agent that speaks the Agent Client Protocol on its standard streams."""

from collections.abc import Collection, Mapping
from importlib.util import find_spec
from pathlib import Path

import msgspec

from piton.agents import keys, opencode, program
from piton.agents.acp_options import Options
from piton.agents.base import BuiltIn
from piton.agents.protocol import Agent, AgentError, Answer, Caller, Payer, Request
from piton.agents.transcript import Transcript
from piton.agents.versions import is_opencode
from piton.errors import missing_extra

PROVIDER_KEYS = (
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "OPENCODE_API_KEY",
)


class Acp(BuiltIn):
    options = Options
    example_command = '["opencode", "acp"]'
    steers = True
    resumes = True
    variables = ("OPENCODE_*", "NODE_EXTRA_CA_CERTS", *keys.CLOUD_SELECTORS)
    secrets = (*PROVIDER_KEYS, "OPENCODE_AUTH_CONTENT", *keys.secret_globs("OPENCODE"))

    def problems(self, agent: Agent) -> list[str]:
        problems = super().problems(agent)
        if agent.command and agent.base_url and not is_opencode(agent):
            problems.append("the protocol cannot pass base_url. Use the program's own `env`.")
        return problems

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        return super().missing(agent, root, env) or _cannot_start(agent, root, root)

    def payer(self, agent: Agent, root: Path, env: Mapping[str, str]) -> Payer:
        if agent.base_url or agent.api_key_env:
            return keys.configured_payer(agent)
        given = dict.fromkeys(name for name in (*PROVIDER_KEYS, *agent.secrets) if env.get(name))
        payer = "the program's own login" + (f", or a key in {', '.join(given)}" if given else "")
        stray = [name for name in given if name not in (*agent.secrets, *agent.env)]
        warning = (
            f"{Path(agent.command[0]).name} is given {', '.join(stray)}, and may bill a key at API "
            f"prices and not your subscription. To use its login, run `unset {' '.join(stray)}` "
            "first. To keep a key and drop this warning, name it in the agent's api_key_env."
        )
        return Payer(payer, warning if stray else None)

    def extras(self, agent: Agent) -> Collection[str]:
        return ("mcp", "skills") if is_opencode(agent) else ("mcp",)

    def interactive(self, request: Request) -> tuple[list[str], dict[str, str]] | None:
        agent = request.agent
        if not is_opencode(agent):
            return None
        if problem := opencode.untrusted_plugin(agent, request.root, request.cwd):
            raise AgentError("start", problem)
        args = ["--session", request.resume.conversation] if request.resume else []
        argv = [word for word in program.command_line(request, args, None) if word != "acp"]
        config = msgspec.convert(agent.options, Options).config
        return argv, opencode.environment(request, config, opencode.Server(request.cwd))

    def run(self, request: Request, caller: Caller) -> Answer:
        keys.api_key(request)
        if problem := _cannot_start(request.agent, request.root, request.cwd):
            raise AgentError("start", problem)
        if not is_opencode(request.agent):
            return _run(request, caller, None)
        for _ in range(opencode.MAX_STARTS - 1):
            try:
                return _run(request, caller, opencode.Server(request.cwd))
            except AgentError as error:
                if not opencode.clashed_with_another_copy(error):
                    raise
            Transcript(caller).note("OpenCode met another copy while starting; starting it again")
        return _run(request, caller, opencode.Server(request.cwd))


def _cannot_start(agent: Agent, root: Path, cwd: Path) -> str | None:
    if find_spec("acp") is None:
        return str(missing_extra("acp"))
    return opencode.untrusted_plugin(agent, root, cwd) if is_opencode(agent) else None


def _run(request: Request, caller: Caller, server: opencode.Server | None) -> Answer:
    options = msgspec.convert(request.agent.options, Options)
    args, env, state = [], request.env, program.folders(request, options.state)
    if server:
        args = ["--port", str(server.port)]
        env = opencode.environment(request, options.config, server)
        state += opencode.state_folders(request.env)
    with program.Program(program.command_line(request, args, state), request.cwd, env) as child:
        # The client takes a second to import, which the program spends starting.
        from piton.agents.acp_client import converse

        answer = converse(request, caller, child, server)
        child.finish()
        return answer
