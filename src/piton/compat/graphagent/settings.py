"""GraphAgent's `dag.jsonc`, and the models that older files name, laid over Piton's config."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.compat import checks
from piton.compat.checks import Fields, check_fields, quote
from piton.compat.graphagent.folders import PROJECT, config_home
from piton.compat.graphagent.tasks import Task
from piton.compat.node_ids import node_id
from piton.errors import Problem, did_you_mean
from piton.formats import Adapted
from piton.formats.document import read_text
from piton.formats.tree import Unreadable
from piton.graph.config import Agent, Config, TierChoice
from piton.graph.model import Graph, Node, Tier

_MODEL = checks.matching(r"[^/\s]+/\S+", "provider/model").optional
_SETTINGS: Fields = {
    "model": checks.OBJECT.optional,
    "thinking_depth": checks.one_of("low", "medium", "high", "max").optional,
}
_MODELS: Fields = {"advanced": _MODEL, "standard": _MODEL}
# The backends whose program is one provider's, and takes a model without that provider's name.
_PROVIDERS = {"claude": "anthropic", "codex": "openai"}


class ConfigOverlay:
    """A config that is being changed, with the warnings so far."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.warnings: list[Problem] = []

    def warn(self, message: str, file: Path) -> None:
        self.warnings.append(Problem(message, str(file)))

    def read(self, file: Path, faults: Callable[[Any], Iterator[str]]) -> dict[str, Any]:
        """A JSON file that may hold comments. A faulty one is ignored with a warning."""
        import json5

        try:
            # json5 leaves an escaped emoji as two halves, and takes numbers that JSON has not.
            strict = json.dumps(json5.loads(read_text(file)), allow_nan=False)
            content: Any = msgspec.json.decode(strict)
            fault = next(faults(content), None)
        except Unreadable as error:
            fault = error.message
        except (ValueError, RecursionError) as error:
            fault = f"this is not valid JSON: {str(error).removeprefix('<string>:')}."
        if fault:
            self.warn(f"{fault} The file is ignored.", file)
        return {} if fault else content

    def add_options(self, backend: str, added: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Give every agent of a backend the options that follow from those it has."""
        agents = {
            name: replace(agent, options=agent.options | added(agent.options))
            for name, agent in self.config.agents.items()
            if agent.backend == backend
        }
        self.config = replace(self.config, agents=self.config.agents | agents)

    def agent_for(self, tier: Tier | None = None) -> tuple[str | None, Agent]:
        """The agent that runs nodes of this tier, and its name."""
        choice = self.config.tiers.get(tier, TierChoice()) if tier else TierChoice()
        name = self.config.only or choice.agent or self.config.agent
        return name, self.config.agents.get(name or "", Agent())

    def model_name(self, model: str, agent: Agent, file: Path) -> str | None:
        """`provider/model` as this agent's program takes it, if it can serve it."""
        provider, _, name = model.partition("/")
        if agent.base_url or _PROVIDERS.get(agent.backend or "") == provider:
            return name
        if agent.backend not in _PROVIDERS:
            return model
        self.warn(f"{agent.backend} does not serve {model}, so it uses its own model.", file)
        return None


def add_settings(overlay: ConfigOverlay, workspace: Path) -> None:
    """Apply the first `dag.jsonc` or `dag.json`: the project's, else the user's."""
    folders = (workspace / PROJECT, config_home())
    files = (folder / name for folder in folders for name in ("dag.jsonc", "dag.json"))
    if file := next(filter(Path.is_file, files), None):
        settings = overlay.read(file, _faults)
        for part, known in ((settings, _SETTINGS), (settings.get("model", {}), _MODELS)):
            for key in sorted(part.keys() - known.keys() - {"$schema"}):
                overlay.warn(f"the key {quote(key)} is ignored.{did_you_mean(key, known)}", file)
        _add_tiers(overlay, settings.get("model", {}), file)
        if depth := settings.get("thinking_depth"):
            _add_depth(overlay, depth, file)


def models_of(tasks: Iterable[Task]) -> dict[str, str]:
    """The model of each node that names one."""
    return {node_id(task.id): task.model for task in tasks if task.model}


def use_models(
    graph: Graph,
    models: dict[str, str],
    spec: Path,
    config: Config,
    earlier: Iterable[Problem] = (),
) -> Adapted:
    overlay = ConfigOverlay(config)
    nodes = [
        _with_model(overlay, n, models[n.id], spec) if n.id in models else n for n in graph.nodes
    ]
    warnings = tuple(dict.fromkeys((*earlier, *overlay.warnings)))
    return Adapted(replace(graph, nodes=tuple(nodes)), overlay.config, warnings)


def _faults(settings: Any) -> Iterator[str]:
    yield from (fault.message for fault in check_fields(settings, _SETTINGS, "the file"))
    models = settings.get("model", {})
    yield from (fault.message for fault in check_fields(models, _MODELS, '"model"'))


def _add_tiers(overlay: ConfigOverlay, models: dict[str, str], file: Path) -> None:
    """A lone model serves both tiers. One that Piton's own config chose for a tier stays."""
    advanced, standard = models.get("advanced"), models.get("standard")
    wanted: dict[Tier, str | None] = {"high": advanced or standard, "medium": standard or advanced}
    for tier, model in wanted.items():
        name, agent = overlay.agent_for(tier)
        tiers = overlay.config.tiers
        if model and not tiers.get(tier, TierChoice()).model:
            choice = TierChoice(name, overlay.model_name(model, agent, file))
            overlay.config = replace(overlay.config, tiers=tiers | {tier: choice})


def _add_depth(overlay: ConfigOverlay, depth: str, file: Path) -> None:
    effort = {"model_reasoning_effort": "xhigh" if depth == "max" else depth}
    overlay.add_options("claude", lambda own: {"args": ["--effort", depth, *own.get("args", ())]})
    overlay.add_options("codex", lambda own: {"config": effort | own.get("config", {})})
    if (backend := overlay.agent_for()[1].backend) and backend not in _PROVIDERS:
        overlay.warn(f'the {backend} backend has no setting for "thinking_depth".', file)


def _with_model(overlay: ConfigOverlay, node: Node, model: str, spec: Path) -> Node:
    """A graph names no models, so the node gets a role of its own in place of its tier."""
    agents = overlay.config.agents
    role = agents.get(str(node.use), Agent())
    chosen = overlay.model_name(model, role if role.backend else overlay.agent_for()[1], spec)
    if chosen is None:
        return node
    name = f"{node.use or 'general'} on {model}"
    overlay.config = replace(overlay.config, agents=agents | {name: replace(role, model=chosen)})
    return replace(node, use=name, tier=None)
