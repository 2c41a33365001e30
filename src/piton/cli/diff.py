"""`piton diff`."""

import difflib
from collections.abc import Callable
from typing import Any

import click

from piton.cli.closing_lines import summary_line
from piton.cli.common import Session, run_names, verb
from piton.cli.text import duration, first_line, plain, say, table
from piton.control.views import run_diff
from piton.control.views.run_diff import NodeDiff, Side
from piton.graph.expressions import as_text

# In a larger run, only the nodes that differ are listed.
ALL_SHOWN = 40
OUTPUT_LINES = 20


@verb()
@click.argument("a", shell_complete=run_names)
@click.argument("b", shell_complete=run_names)
def diff(session: Session, a: str, b: str) -> None:
    """Compare two runs: graph, statuses, outputs, times and cost."""
    found = run_diff.diff(session.project.find(a), session.project.find(b))
    if session.json:
        session.emit(found)
        return
    say(f"A: {summary_line(found.a)}", f"B: {summary_line(found.b)}", "")
    say(*(f"graph: {plain(line)}" for line in found.graph or ["the same"]))
    for label, values in (("input", found.inputs), ("output", found.outputs)):
        for name, pair in values.items():
            say(f"{label} {plain(name)}: {' → '.join(first_line(as_text(v)) for v in pair)}")
    shown = [node for node in found.nodes if node.changed or len(found.nodes) <= ALL_SHOWN]
    if shown:
        say("", *table([("NODE", "STATUS", "ATTEMPTS", "TIME", "COST"), *map(_row, shown)]))
    if len(shown) < len(found.nodes):
        say(f"{len(found.nodes) - len(shown):,} nodes ended the same in both.")
    for node in shown:
        if node.a and node.b and "output" in node.changed:
            say("", f"output of {plain(node.node)}:", *_changes(node.a.output, node.b.output))


def _row(node: NodeDiff) -> tuple[str, ...]:
    def both(cell: Callable[[Side], str]) -> str:
        a, b = (cell(side) if side else "absent" for side in (node.a, node.b))
        return a if a == b else f"{a or '-'} → {b or '-'}"

    if not (node.a and node.b):
        return (node.node, both(lambda side: side.status), "", "", "")
    return (
        node.node,
        both(lambda side: side.status),
        both(lambda side: str(side.attempts)),
        both(lambda side: "" if side.seconds is None else duration(side.seconds)),
        both(lambda side: f"${side.cost_usd:.2f}" if side.cost_usd else ""),
    )


def _changes(a: Any, b: Any) -> list[str]:
    old, new = (as_text(output).splitlines()[:2000] for output in (a, b))
    lines = [f"  {first_line(line)}" for line in difflib.unified_diff(old, new, n=0)][2:]
    return [*lines[:OUTPUT_LINES], "  …"] if len(lines) > OUTPUT_LINES else lines
