"""The detail pane's tabs. Each has one or more documents: a stored file, or lines made here."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

from rich.ansi import AnsiDecoder
from rich.filesize import decimal
from rich.text import Text

from piton.control.views.approval_text import sections
from piton.control.views.display import (
    diff_line_kind,
    duration,
    moment,
    plain,
    remarks,
    stored_output_text,
)
from piton.control.views.node_detail import Detail, Launch
from piton.control.views.pending import Pending
from piton.kernel.views import NodeView

Tab = Literal["Summary", "Log", "Prompt", "Output", "Evidence", "Diff"]
TABS: tuple[Tab, ...] = get_args(Tab)
# Most lines need no style, and a string costs far less.
Line = str | Text

_DIFF_STYLES = {"file": "blue", "meta": "dim", "hunk": "cyan", "added": "green", "removed": "red"}
_COLOUR_CODE = re.compile(r"(\x1b\[[0-9;]{0,40}m)")
_SECTION_STYLES = {"command": "yellow", "warning": "red"}
_ANSWERS = {
    "approval": "Press a to approve, or d to deny.",
    "question": "Press m to answer.",
    "verdict": "Press m to tell the gate what it needs to know.",
    "reconcile": "Press o to say whether it happened.",
    "conflict": "Press o once the conflict is resolved.",
    "signal": "Press m to send the signal.",
    "turn": "The caller hands it in, with `piton submit`.",
}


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


def documents(tab: Tab, detail: Detail, request: Pending | None) -> tuple[list[Document], int]:
    """A tab's documents, oldest first, and the one to open."""
    node, rounds = detail.node, [*detail.earlier, detail.node]
    match tab:
        case "Summary":
            found = [
                Document(_round(one, node), list(_summary(detail, one, request))) for one in rounds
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
        case "Diff":
            patches = [(one, one.changes.patch) for one in rounds if one.changes]
            found = [
                Document(_round(n, node), path=ref.path, diff=True) for n, ref in patches if ref
            ]
    found = found or [Document.notice(f"This node has no {tab.lower()}.")]
    return found, len(found) - 1


def split(text: str) -> list[str]:
    return plain(text, lines=True).removesuffix("\n").expandtabs(4).split("\n")


def styled(text: str, style: str = "", indent: str = "") -> list[Text]:
    return [Text(indent + line, style) for line in split(text)]


def diff_lines(text: str) -> list[Line]:
    styles = ((line, _DIFF_STYLES.get(diff_line_kind(line))) for line in split(text))
    return [Text(line, style) if style else line for line, style in styles]


def log_lines(text: str) -> list[Line]:
    """Colour codes become colours. Any other control character is spelled out."""
    if "\x1b[" not in text:
        return list(split(text))
    parts = enumerate(_COLOUR_CODE.split(text.removesuffix("\n").expandtabs(4)))
    safe = "".join(part if index % 2 else plain(part, lines=True) for index, part in parts)
    return list(map(AnsiDecoder().decode_line, safe.split("\n")))


def request_lines(request: Pending) -> Iterator[Line]:
    """The whole of a request: its question, actions, checks and diff."""
    yield from styled(request.text, "bold") if request.reason != "turn" else split(request.text)
    for title, text, kind in sections(request):
        yield from _heading(f"{title}:") if text else styled(title, indent="  ")
        if kind == "diff":
            yield from diff_lines(text)
        elif text:
            yield from styled(text, _SECTION_STYLES.get(kind, ""), "  ")
    if request.file:
        yield from ("", _fact("write", request.file))


def _summary(detail: Detail, node: NodeView, request: Pending | None) -> Iterator[Line]:
    request = request if node is detail.node else None
    total = sum(one.cost_usd or 0 for one in (*detail.earlier, detail.node))
    if request and request.expired:
        yield from (Text("Its approval has expired, which denies it. Press r to go on.", "red"), "")
    elif request:
        yield Text(f"{_ANSWERS[request.reason]} (request {request.digest})", "yellow")
        yield from request_lines(request)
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
    yield from (_fact(name, str(value)) for name, value in facts.items() if value)
    for label, text in ((node.kind, detail.body), ("output", _output_text(node.output))):
        if text and not request:
            first, *rest = split(text)
            yield _fact(label, first)
            yield from (_fact("", line) for line in rest)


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


def _heading(text: str) -> tuple[Line, Line]:
    return "", Text(plain(text), "bold")


def _fact(name: str, value: str) -> Text:
    return Text.assemble((f"  {name:<9}", "dim"), plain(value))
