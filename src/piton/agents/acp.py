"""Any agent that speaks the Agent Client Protocol on its standard streams."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.agents import opencode, program, settings
from piton.agents.protocol import Agent, AgentError, Answer, Backend, Caller, Request
from piton.agents.transcript import Transcript
from piton.errors import missing_extra

NO_EXTRA = str(missing_extra("acp"))


class Options(msgspec.Struct):
    # Folders that stay writable in the sandbox.
    state: tuple[str, ...] = ()
    # Settings of OpenCode's own opencode.json.
    config: dict[str, Any] = {}


class Acp(Backend):
    steers = True
    resumes = True
    variables = ("OPENCODE_*", "NODE_EXTRA_CA_CERTS")
    secrets = (
        "ANTHROPIC_API_KEY",
        "GEMINI_API_KEY",
        "GOOGLE_GENERATIVE_AI_API_KEY",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
        "OPENCODE_API_KEY",
        "OPENCODE_AUTH_CONTENT",
        "OPENCODE_*_PASSWORD",
        "OPENCODE_*_TOKEN",
    )

    def problems(self, agent: Agent) -> Sequence[str]:
        problems = settings.option_problems(agent, Options)
        if not agent.command:
            problems.append('it needs a command, such as command = ["opencode", "acp"].')
        elif agent.base_url and not opencode.is_opencode(agent):
            problems.append(
                "the protocol has no way to pass base_url. Use the program's own `env`."
            )
        return problems

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        return (
            program.not_found(agent.command[0], root, env, _install(agent))
            or (None if find_spec("acp") else NO_EXTRA)
            or settings.unset_key(agent, env)
            or (opencode.unasked_plugin(agent, root, root) if opencode.is_opencode(agent) else None)
        )

    def run(self, request: Request, caller: Caller) -> Answer:
        if find_spec("acp") is None:
            raise AgentError("start", NO_EXTRA)
        settings.api_key(request)
        options = msgspec.convert(request.agent.options, Options)
        if opencode.is_opencode(request.agent):
            return _run_opencode(request, caller, options)
        return _run(request, caller, request.agent.command, program.folders(request, options.state))


def _run_opencode(request: Request, caller: Caller, options: Options) -> Answer:
    if problem := opencode.unasked_plugin(request.agent, request.root, request.cwd):
        raise AgentError("start", problem)
    state = [*program.folders(request, options.state), *opencode.state(request.env)]
    starts_left = opencode.STARTS
    while True:
        server = opencode.Server(request.cwd)
        argv = [*request.agent.command, "--port", str(server.port)]
        env = opencode.environment(request, options.config, server)
        try:
            return _run(replace(request, env=env), caller, argv, state, server)
        except AgentError as error:
            starts_left -= 1
            if not (starts_left and opencode.lost_a_race(error)):
                raise
            Transcript(caller).note("OpenCode met another copy while starting; starting it again")


def _run(
    request: Request,
    caller: Caller,
    argv: Sequence[str],
    state: Sequence[Path],
    server: opencode.Server | None = None,
) -> Answer:
    argv = program.command_line(request, argv, state, _install(request.agent))
    with program.Program(argv, request.cwd, request.env) as child:
        # The client takes a second to import, which the program spends starting.
        from piton.agents.acp_client import converse

        answer = converse(request, caller, child, server)
        child.finish()
        return answer


def _install(agent: Agent) -> str:
    return opencode.INSTALL if opencode.is_opencode(agent) else ""
