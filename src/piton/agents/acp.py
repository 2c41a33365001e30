"""Any agent that speaks the Agent Client Protocol on its standard streams."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import msgspec
from msgspec.structs import replace

from piton.agents import opencode, program, settings
from piton.agents.acp_options import Options
from piton.agents.protocol import Agent, AgentError, Answer, Backend, Caller, Request
from piton.agents.transcript import Transcript
from piton.errors import missing_extra

NO_EXTRA = str(missing_extra("acp"))
PROVIDER_KEYS = (
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "OPENCODE_API_KEY",
)


class Acp(Backend):
    steers = True
    resumes = True
    variables = ("OPENCODE_*", "NODE_EXTRA_CA_CERTS", *settings.CLOUD_SELECTORS)
    secrets = (*PROVIDER_KEYS, "OPENCODE_AUTH_CONTENT", *settings.secret_globs("OPENCODE"))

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

    def payer(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        if agent.base_url or agent.api_key_env:
            return settings.configured_payer(agent)
        keys = dict.fromkeys(name for name in (*PROVIDER_KEYS, *agent.secrets) if env.get(name))
        return "the program's own login" + (f", or a key in {', '.join(keys)}" if keys else "")

    def billing_warning(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        meant = (*agent.secrets, *agent.env)
        keys = [name for name in PROVIDER_KEYS if env.get(name) and name not in meant]
        if agent.base_url or agent.api_key_env or not keys:
            return None
        return (
            f"{Path(agent.command[0]).name} is given {', '.join(keys)}, and may bill a key at API "
            f"prices and not your subscription. To use its login, run `unset {' '.join(keys)}` "
            "first. To keep a key and drop this warning, name it in the agent's api_key_env."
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
