"""What an unknown key was probably meant to be."""

from collections.abc import Collection
from difflib import get_close_matches

from piton.formats.native.keys import GRAPH, NODE
from piton.graph.validate.problems import suggest

# Words from other tools' files, each with the keys that may stand for it here.
_OTHER_TOOLS = {
    word: keys.split()
    for keys, words in {
        "needs": "depends_on depends dependencies deps after requires dependsOn",
        "run": "command cmd script exec sh",
        "agent": "prompt instructions",
        "approve": "approval confirm",
        "if": "when condition only_if",
        "attempts": "retries retry max_attempts tries",
        "max": "max_rounds times limit attempts",
        "optional": "continue_on_error continue-on-error allow_failure ignore_errors",
        "for_each": "matrix foreach loop items map",
        "cwd": "dir workdir working_directory working-directory",
        "env": "environment vars variables",
        "with": "args arguments params inputs",
        "inputs": "params parameters args",
        "tier": "model",
        "nodes": "steps tasks stages",
        "jobs": "concurrency parallel parallelism max_parallel",
        "goal title": "description desc name",
        "produces": "outputs artifacts",
    }.items()
    for word in words.split()
}
_ADVICE = {
    "required": " An input is required unless it has a `default`. Remove it.",
    "id": " A node's id is its key under `nodes`. Remove it.",
}


def hint(key: str, known: Collection[str]) -> str:
    """A sentence of advice, with a leading space."""
    for meant in _OTHER_TOOLS.get(key, ()):
        if meant in known:
            return f' Did you mean "{meant}"?'
    if "nodes" in known and key in NODE:
        return " It belongs in a node, or under `defaults`. Check its indentation."
    if "needs" in known and key in GRAPH:
        return " It belongs at the top level. Check its indentation."
    if advice := _ADVICE.get(key) or suggest(key, known):
        return advice
    for word, keys in _OTHER_TOOLS.items():
        if keys[0] in known and get_close_matches(key[:40], [word], cutoff=0.8):
            return f' Did you mean "{keys[0]}"?'
    if key in NODE and "needs" not in known:
        return " It belongs in a node. Check its indentation."
    if len(known) <= 8:
        return f" It takes: {', '.join(known)}."
    return " `piton schema` lists the keys."
