"""`piton stats`, and the estimate that `--dry-run` prints."""

import click

from piton.cli.common import Session, verb
from piton.cli.text import counted, duration, listed, table
from piton.control import stats as past
from piton.control.estimate import Estimate, Range
from piton.control.project import project_handle


@verb()
@click.argument("graph", required=False)
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1),
    default=100,
    metavar="N",
    help="Read the last N runs (default: 100).",
)
def stats(session: Session, graph: str | None, limit: int) -> None:
    """Show how often past work passed first time, and its time and cost.

    GRAPH is a graph's name or its file. Without it, the runs of every graph count.
    """
    found = past.stats(project_handle(session.project), graph, limit)
    if not found.runs:
        session.show(found, "No runs. `piton run FILE` starts one.")
        return
    lines = [f"{counted(found.runs, 'run')}, {found.complete:,} complete"]
    tables = {f"NODE OF {name}": rows for name, rows in found.nodes.items()}
    for heading, rows in (tables | {"AGENT": found.agents, "MODEL": found.models}).items():
        heads = (heading, "TASKS", "PASSED FIRST TIME", "ATTEMPTS", "TIME", "COST", "TOTAL COST")
        lines += ["", *table([heads, *map(_cells, rows)])] if rows else []
    session.show(found, *lines)


def _cells(row: past.Row) -> tuple[str, ...]:
    first = row.passed_first_time
    return (
        row.name,
        f"{row.tasks:,}",
        f"{first / row.judged:.0%} ({first:,} of {row.judged:,})" if row.judged else "",
        f"{row.attempts:,}",
        duration(row.seconds),
        _cost(row.cost_usd / row.tasks, row.cost_known),
        _cost(row.cost_usd, row.cost_known),
    )


def _cost(amount: float, known: bool) -> str:
    if not amount:
        return "" if known else "unknown"
    return f"${amount:.2f}" if known else f"over ${amount:.2f}"


def estimate_lines(found: Estimate) -> list[str]:
    calls = ", ".join(f"{_range(one)} {tier}" for tier, one in found.calls.items())
    lines = [f"agent calls by tier: {calls}" if calls or found.planned else "no agent calls"]
    for path, most in found.per_item.items():
        each = ", ".join(f"{count:,} {tier}" for tier, count in most.items())
        lines.append(f"the items of {path} are not known yet. Each makes at most: {each}")
    if found.planned:
        lines.append(f"calls are not counted in {listed(found.planned)}, which an agent plans")
    if not found.runs:
        lines.append("no time or cost: this graph has no past runs")
    else:
        time = "no time, since no run like this one is complete"
        facts = [time if found.seconds is None else f"about {duration(found.seconds)}"]
        facts += [] if found.cost_usd is None else [f"about ${found.cost_usd:.2f}"]
        lines.append(f"from {counted(found.runs, 'past run')}: {', '.join(facts)}")
        if found.no_history:
            lines.append(f"not counted, for lack of history: {listed(found.no_history)}")
        if found.no_cost:
            lines.append(
                f"not in the cost, which their agents did not report: {listed(found.no_cost)}"
            )
    return [f"[estimate] {line}" for line in lines]


def _range(calls: Range) -> str:
    if calls.most is None:
        return f"{calls.least:,} or more"
    return f"{calls.least:,}" if calls.least == calls.most else f"{calls.least:,} to {calls.most:,}"
