"""The detail pane's tabs. Each has one or more documents: a stored file, or lines made here."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

from rich.cells import cell_len, set_cell_size
from rich.filesize import decimal
from rich.text import Text

from piton.control.views.candidates import Comparison
from piton.control.views.display import (
    duration,
    first_line,
    moment,
    plain,
    remarks,
    stored_output_text,
)
from piton.control.views.node_detail import Detail, Launch
from piton.control.views.pending import Pending
from piton.control.views.review import Revisable
from piton.kernel.views import NodeView
from piton.tui.request_text import how_to_answer, request_lines
from piton.tui.text import Line, fact, split, styled

Tab = Literal["Summary", "Log", "Prompt", "Output", "Evidence", "Diff"]
TABS: tuple[Tab, ...] = get_args(Tab)


class Document(NamedTuple):
    title: str = ""
    lines: Sequence[Line] = ()
    path: str | None = None
    # It opens at its end, and follows what is added.
    tail: bool = False
    diff: bool = False

    @classmethod
    def notice(cls, text: str) -> "Document":
        return cls(lines=styled(text, "dim"))


def documents(
    tab: Tab, detail: Detail, subject: Pending | Revisable | None
) -> tuple[list[Document], int]:
    """A tab's documents, oldest first, and the one to open."""
    node, rounds = detail.node, [*detail.earlier, detail.node]
    match tab:
        case "Summary":
            found = [
                Document(_round(one, node), list(_summary(detail, one, subject))) for one in rounds
            ]
        case "Log":
            return _logs(detail.launches)
        case "Evidence":
            earlier = [
                page for one in detail.earlier if one.evidence for page in _evidence(one, node)
            ]
            return earlier + _evidence(node, node), len(earlier)
        case "Prompt":
            asked = [(_name(one), one.prompt.path) for one in detail.launches if one.prompt]
            found = [Document(title, path=path) for title, path in asked]
            if detail.body and not found:
                found = [Document(lines=split(detail.body))]
        case "Output":
            found = [_output(one, node) for one in rounds if one.output not in (None, "")]
        case "Diff" if detail.comparison:
            return _patches(detail.comparison)
        case "Diff":
            patches = [(one, one.changes.patch) for one in rounds if one.changes]
            found = [
                Document(_round(n, node), path=ref.path, diff=True) for n, ref in patches if ref
            ]
    found = found or [Document.notice(f"This node has no {tab.lower()}.")]
    return found, len(found) - 1


def _summary(detail: Detail, node: NodeView, subject: Pending | Revisable | None) -> Iterator[Line]:
    subject = subject if node is detail.node else None
    request = subject if isinstance(subject, Pending) else None
    total = sum(one.cost_usd or 0 for one in (*detail.earlier, detail.node))
    if subject:
        yield how_to_answer(subject)
    elif detail.removed:
        yield Text("This node is no longer part of the run.", "dim")
    elif detail.early_signal is not None:
        yield from styled(f"Its signal came early, and is kept. {detail.early_signal}", "yellow")
    elif detail.takes_signal:
        yield Text("Press m to send its signal now. It is kept until the run gets here.", "dim")
    if detail.comparison and node is detail.node:
        yield from (*_side_by_side(detail.comparison), "")
    if request:
        yield from () if request.expired else request_lines(request)
        yield ""
    elif node.failure:
        yield from styled(f"{node.failure.kind}: {node.failure.message}", "bold red")
        yield from styled(node.failure.tail, indent="  ") if node.failure.tail else ()
        yield ""
    took = node.ended_at - node.started_at if node.started_at and node.ended_at else None
    notes = [] if request or node.failure else remarks(node)
    facts = {
        "title": node.title,
        "item": detail.item,
        "status": node.status,
        "note": "; ".join(note for note in notes if note != node.title),
        "needs": ", ".join(node.needs),
        "started": node.started_at and moment(node.started_at),
        "took": took is not None and duration(took),
        "attempts": node.attempts,
        "round": node.round > 1 and node.round,
        "model": node.model,
        "tokens": node.tokens and f"{node.tokens:,}",
        "cost": node.cost_usd and f"${node.cost_usd:.4f}",
        "in all": detail.earlier and total and f"${total:.4f}, with every round",
        "changed": node.changes and ", ".join(node.changes.files),
    }
    yield from (fact(name, str(value)) for name, value in facts.items() if value)
    for label, text in ((node.kind, detail.body), ("output", _output_text(node.output))):
        if text and not request:
            first, *rest = split(text)
            yield fact(label, first)
            yield from (fact("", line) for line in rest)


def _side_by_side(comparison: Comparison) -> Iterator[Line]:
    """A table with one row for each candidate."""
    table = [("#", "status", "agent", "score", "patch", "cost", "")]
    for one in comparison.candidates:
        node, changes = one.node, one.node.changes
        table.append(
            (
                one.number,
                "won" if node.id == comparison.winner else node.status,
                plain(one.agent),
                "" if node.score is None else f"{node.score:g}",
                decimal(changes.patch.size) if changes and changes.patch else "",
                "" if node.cost_usd is None else f"${node.cost_usd:.2f}",
                first_line(
                    node.failure.message
                    if node.failure
                    else ", ".join(changes.files if changes else ()),
                    60,
                ),
            )
        )
    if comparison.winner:
        yield from styled(
            f"{comparison.winner} won: {comparison.why}. {comparison.gate_said}", "bold"
        )
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        line = "  ".join(map(set_cell_size, row, widths)).rstrip()
        yield Text(f"  {line}", {"status": "dim", "won": "green", "failed": "red"}.get(row[1], ""))


def _patches(comparison: Comparison) -> tuple[list[Document], int]:
    """Each candidate's patch, and the winner's as the one to open."""
    found: list[Document] = []
    first = 0
    for one in comparison.candidates:
        title, patch = f"candidate {one.number}", one.node.changes and one.node.changes.patch
        if one.node.id == comparison.winner:
            title, first = f"{title} (won)", len(found)
        empty = Document(title, styled("It has changed no file.", "dim"))
        found.append(Document(title, path=patch.path, diff=True) if patch else empty)
    return found, first


def _logs(launches: list[Launch]) -> tuple[list[Document], int]:
    found: list[Document] = []
    latest = 0
    for launch in launches:
        streams = {"stdout": launch.stdout, "stderr": launch.stderr}
        name = f"{_name(launch)} " if len(launches) > 1 else ""
        written = [
            Document(f"{name}{stream} {decimal(file.size)}", path=file.path, tail=True)
            for stream, file in streams.items()
            if file.size
        ]
        latest = len(found)
        found += written or [Document(f"{name}empty", styled("Nothing was written.", "dim"))]
    return found or [Document.notice("This node has started no process.")], latest


def _evidence(node: NodeView, present: NodeView) -> list[Document]:
    if not node.evidence:
        return [Document.notice("This node has no evidence: no check, produced file or handoff.")]
    lines: list[Line] = []
    for one in node.evidence:
        mark = ("✗ ", "red") if one.exit_code else ("✓ ", "green")
        facts = [f"exit {one.exit_code}"] if one.exit_code is not None else []
        facts += [decimal(one.size)] if one.size is not None else []
        facts += [f"sha256 {one.sha256[:16]}"] if one.sha256 else []
        about = (f"  {', '.join(facts)}", "dim")
        lines.append(Text.assemble(mark, (f"{one.kind:<8}", "dim"), plain(one.name), about))
    kept = [
        Document(f"{one.kind} {number}", path=one.ref.path, tail=one.kind == "check")
        for number, one in enumerate(node.evidence, 1)
        if one.ref
    ]
    return [Document("all" if node is present else _round(node, present), lines), *kept]


def _output(node: NodeView, present: NodeView) -> Document:
    if node.ref:
        return Document(_round(node, present), path=node.ref.path)
    return Document(_round(node, present), split(_output_text(node.output)))


def _output_text(output: Any) -> str:
    if output is None or isinstance(output, str):
        return output or ""
    if stored := stored_output_text(output):
        return stored
    short = json.dumps(output, ensure_ascii=False)
    return short if len(short) <= 80 else json.dumps(output, indent=2, ensure_ascii=False)


def _name(launch: Launch) -> str:
    task = f"attempt {launch.attempt}" if launch.task == "work" else launch.task
    name = f"round {launch.round} {task}" if launch.round > 1 else task
    return f"{name} (replaced)" if launch.replaced else name


def _round(node: NodeView, present: NodeView) -> str:
    return f"round {node.round}" if node is present else f"round {node.round} (replaced)"
