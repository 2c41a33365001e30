"""A graph drawn as waves of text, as Mermaid or as DOT. Users' text is never read as markup."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import count, groupby
from typing import Literal

import msgspec

from piton.formats.native.keys import write_wait
from piton.graph.model import Graph, Kind, Node
from piton.graph.plan import Plan

Style = Literal["text", "mermaid", "dot"]

_LONGEST_SUMMARY = 60
_MOST_NAMED = 8
_COLOURS = {
    "passed": "#c8e6c9",
    "failed": "#ffcdd2",
    "running": "#bbdefb",
    "waiting": "#ffe082",
    "skipped": "#eeeeee",
    "cancelled": "#eeeeee",
}
# How each kind is framed in Mermaid, and its shape in DOT.
_SHAPES = {
    "agent": ("([", "])", "ellipse"),
    "turn": ("([", "])", "ellipse"),
    "gate": ("{{", "}}", "hexagon"),
    "approve": ("[/", "/]", "parallelogram"),
    "graph": ("[[", "]]", "box3d"),
    "join": ("(", ")", "plain"),
}
_BOX = ("[", "]", "box")


class Box(msgspec.Struct, frozen=True):
    """One node. Waves are only a way to show a graph: a node starts when its own needs end."""

    id: str
    kind: Kind
    wave: int
    summary: str
    needs: tuple[str, ...]
    # What else a reader should know of it, such as its condition or that it asks first.
    notes: tuple[str, ...]
    status: str | None
    inner: Outline | None


class Arrow(msgspec.Struct, frozen=True):
    source: str = msgspec.field(name="from")
    target: str = msgspec.field(name="to")
    kind: Literal["needs", "back"]
    label: str


class Outline(msgspec.Struct, frozen=True):
    name: str
    goal: str
    waves: tuple[tuple[str, ...], ...]
    nodes: dict[str, Box]
    edges: tuple[Arrow, ...]
    criteria: tuple[str, ...]


def outline(graph: Graph, statuses: Mapping[str, str] | None = None) -> Outline:
    """What a drawing shows. `statuses` are a run's, by address."""
    return _outline(Plan(graph), statuses or {}, "")


def draw(shape: Outline, style: Style = "text") -> str:
    lines = {"text": _text, "mermaid": _mermaid, "dot": _dot}[style](shape)
    return "\n".join(lines) + "\n"


def _outline(plan: Plan, statuses: Mapping[str, str], prefix: str) -> Outline:
    graph = plan.graph
    steps = sorted((s for s in plan.steps.values() if not s.criterion), key=lambda s: s.wave)
    boxes = {
        step.node.id: Box(
            step.node.id,
            step.node.kind,
            step.wave + 1,
            _summary(step.node),
            tuple(need.node.id for need in step.needs),
            tuple(_notes(step.node, graph)),
            statuses.get(prefix + step.node.id),
            _outline(step.inner, statuses, f"{prefix}{step.node.id}/") if step.inner else None,
        )
        for step in steps
    }
    waves = groupby(boxes.values(), lambda box: box.wave)
    return Outline(
        graph.name,
        graph.goal,
        tuple(tuple(box.id for box in wave) for _, wave in waves),
        boxes,
        tuple(arrow for step in steps for arrow in _arrows(step.node)),
        tuple(criterion.claim for criterion in graph.criteria),
    )


def _arrows(node: Node) -> Iterator[Arrow]:
    for need in dict.fromkeys(node.needs):
        yield Arrow(need, node.id, "needs", ", ".join(node.on.get(need, ())))
    for back in node.back:
        yield from (Arrow(node.id, to, "back", f"back, max {back.max}") for to in back.targets)


def _summary(node: Node) -> str:
    if node.wait and not (node.title or node.body):
        return str(write_wait(node))
    return _line(node.title or (node.body if isinstance(node.body, str) else shlex.join(node.body)))


def _notes(node: Node, graph: Graph) -> Iterator[str]:
    if node.risky:
        yield f"{node.access}: asks first"
    if node.id == graph.verify:
        yield "verifies the goal"
    if node.join != "all":
        yield f"join: {node.join}"
    if node.condition is not None:
        yield f"if {_line(node.condition)}"
    if node.for_each is not None:
        listed = isinstance(node.for_each, tuple)
        yield f"for each of {len(node.for_each)} items" if listed else "for each item"
    if node.writes:
        yield f"writes {_line(', '.join(node.writes))}"
    if node.repair:
        yield "repairs"
    if node.optional:
        yield "optional"


def _line(text: str, longest: int = _LONGEST_SUMMARY) -> str:
    """The start of a text, on one line and with no control character."""
    words = " ".join(text[: 20 * longest].split())
    shown = "".join(each if each.isprintable() else "\ufffd" for each in words[:longest])
    return f"{shown}…" if len(words) > longest else shown


def _text(shape: Outline, indent: str = "") -> Iterator[str]:
    if not indent:
        yield f"{shape.name}: {_line(shape.goal, 200)}" if shape.goal else shape.name
    labels = {
        (arrow.source, arrow.target): arrow.label for arrow in shape.edges if arrow.kind == "needs"
    }
    loops: dict[str, list[str]] = {}
    for arrow in (arrow for arrow in shape.edges if arrow.kind == "back"):
        loops.setdefault(arrow.source, []).append(arrow.label.replace(",", f" to {arrow.target},"))
    width = min(max(map(len, shape.nodes)), 30)
    for number, wave in enumerate(shape.waves, 1):
        yield f"{indent}wave {number}"
        for box in map(shape.nodes.__getitem__, wave):
            status = f"{box.status:<9}  " if box.status else ""
            yield f"{indent}  {box.id:<{width}}  {status}{box.kind:<7}  {box.summary}".rstrip()
            needs = [
                f"{need} (on {_line(label)})" if (label := labels[need, box.id]) else need
                for need in box.needs[:_MOST_NAMED]
            ]
            if len(box.needs) > _MOST_NAMED:
                needs.append(f"and {len(box.needs) - _MOST_NAMED:,} more")
            notes = [f"needs {', '.join(needs)}"] if needs else []
            if notes := [*notes, *box.notes, *loops.get(box.id, ())]:
                yield f"{indent}  {'':<{width}}  {'; '.join(notes)}"
            if box.inner:
                yield from _text(box.inner, indent + "    ")
    if shape.criteria:
        yield f"{indent}criteria"
        yield from (f"{indent}  {_line(claim, 200)}" for claim in shape.criteria)


def _mermaid(shape: Outline) -> Iterator[str]:
    def quoted(*lines: str) -> str:
        # Mermaid reads HTML, Markdown and its own directives in a label, so symbols are escaped.
        coded = (
            "".join(c if c.isalnum() or c in " ,.-/" else f"#{ord(c)};" for c in line)
            for line in lines
        )
        return f'"{"<br>".join(coded)}"'

    def box(name: str, box: Box) -> Iterator[str]:
        opening, closing, _ = _SHAPES.get(box.kind, _BOX)
        yield f"{name}{opening}{quoted(*_label(box))}{closing}"
        if box.status in _COLOURS:
            yield f"style {name} fill:{_COLOURS[box.status]},color:#000"

    def arrow(source: str, target: str, label: str, dashed: bool) -> str:
        return f"{source} {'-.->' if dashed else '-->'}{label and f'|{quoted(label)}|'} {target}"

    def frame(name: str, title: str) -> tuple[str, str]:
        return f"subgraph {name}_inner[{quoted(title)}]", "end"

    yield "flowchart TD"
    yield from _walk(shape, count(), box, arrow, frame)[1]


def _dot(shape: Outline) -> Iterator[str]:
    def quoted(*lines: str) -> str:
        swaps = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
        return '"' + "\\n".join(line.translate(swaps) for line in lines) + '"'

    def box(name: str, box: Box) -> Iterator[str]:
        colour = _COLOURS.get(box.status or "")
        fill = f', style=filled, fillcolor="{colour}"' if colour else ""
        yield f"{name} [label={quoted(*_label(box))}, shape={_SHAPES.get(box.kind, _BOX)[2]}{fill}]"

    def arrow(source: str, target: str, label: str, dashed: bool) -> str:
        traits = [f"label={quoted(label)}"] if label else []
        if dashed:
            traits.append("style=dashed")
        return f"{source} -> {target}" + (f" [{', '.join(traits)}]" if traits else "")

    def frame(name: str, title: str) -> tuple[str, str]:
        return f"subgraph cluster_{name} {{ label={quoted(title)}", "}"

    yield f"digraph {quoted(shape.name)} {{"
    yield from _walk(shape, count(), box, arrow, frame)[1]
    yield "}"


def _label(box: Box) -> list[str]:
    summary = f"{box.kind}: {box.summary}" if box.summary else ""
    return list(filter(None, [box.id, summary, *box.notes, box.status]))


def _walk(
    shape: Outline,
    numbers: Iterator[int],
    box: Callable[[str, Box], Iterator[str]],
    arrow: Callable[[str, str, str, bool], str],
    frame: Callable[[str, str], tuple[str, str]],
) -> tuple[list[str], list[str]]:
    """The names of a graph's first nodes, and its lines. Names are numbers, as ids are any text."""
    names = {name: f"n{next(numbers)}" for name in shape.nodes}
    lines: list[str] = []
    for each in shape.nodes.values():
        lines += box(names[each.id], each)
        if each.inner:
            opening, closing = frame(names[each.id], each.inner.name)
            firsts, inside = _walk(each.inner, numbers, box, arrow, frame)
            lines += opening, *inside, closing
            lines += (arrow(names[each.id], first, "", True) for first in firsts)
    for edge in shape.edges:
        lines.append(
            arrow(names[edge.source], names[edge.target], _line(edge.label), edge.kind == "back")
        )
    return [names[name] for name in shape.waves[0]], [f"  {line}" for line in lines]
