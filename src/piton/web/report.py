"""The report as elements, which the page builds, and as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import json
import re
import secrets
from html import escape
from pathlib import Path

import msgspec

from piton.control.report import Report, report
from piton.control.report.sections import Block, Code, Items, Line, Mono, Paragraph, sections, title
from piton.control.report.translations import Words
from piton.control.views import diagram
from piton.control.views.display import diff_line_kind, plain
from piton.control.views.run_reader import RunReader
from piton.control.views.timeline import timeline

STATIC = Path(__file__).with_name("static")
_ENTRY = "./report.js"
_SHEETS = ("theme.css", "drawings.css")
_IMPORT = re.compile(r'^(import .* from )"(\./[\w/.-]+)";$', re.MULTILINE)


class Element(msgspec.Struct, omit_defaults=True):
    """An HTML element. `look` is its class. Text from users and agents is only ever a child."""

    tag: str
    children: list[Element | str]
    look: str = ""


class Part(msgspec.Struct):
    # The same in every language.
    key: str
    title: str
    blocks: list[Element]


def parts(made: Report) -> list[Part]:
    return [Part(one.key, one.title, [*map(_block, one.blocks)]) for one in sections(made)]


def html(run: RunReader, language: str | None = None) -> str:
    """Its text needs no script. The page's own modules draw the graph and the timeline."""
    made = report(run, language)
    words = Words(made.language)
    titles = {"graph": words("drawing"), "timeline": words("timeline")}
    drawn = {"picture": diagram.picture(run), "spans": timeline(run), "titles": titles}
    state, *rest = (
        f"<section><h2>{_text(part.title)}</h2>{''.join(map(_markup, part.blocks))}</section>\n"
        for part in parts(made)
    )
    style = "".join((STATIC / name).read_text("utf-8") for name in _SHEETS)
    nonce = secrets.token_urlsafe(16)
    policy = f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
    heading = _text(title(made))
    return f"""<!doctype html>
<html lang="{escape(made.language)}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}; base-uri 'none'">
<title>{heading}</title>
<style nonce="{nonce}">{style}</style>
<script nonce="{nonce}" type="importmap">{_json({"imports": _modules(_ENTRY, {})})}</script>
</head>
<body>
<main class="report prose">
<h1 data-state="{made.state}"><i class="mark"></i>{heading}</h1>
{state}<div id="drawings"></div>
{"".join(rest)}</main>
<script type="application/json" id="run">{_json(drawn)}</script>
<script nonce="{nonce}" type="module">import "piton:{_ENTRY}";</script>
</body>
</html>
"""


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """A module and all that it imports as data URLs, by names that an import map can give them."""
    source = (STATIC / name).read_text("utf-8")
    renamed = _IMPORT.sub(r'\1"piton:\2";', source).encode()
    found[f"piton:{name}"] = f"data:text/javascript;base64,{base64.b64encode(renamed).decode()}"
    for _, imported in _IMPORT.findall(source):
        if f"piton:{imported}" not in found:
            _modules(imported, found)
    return found


def _json(value: object) -> str:
    """ASCII JSON for a script element, which only a `<` could end."""
    return json.dumps(msgspec.to_builtins(value)).replace("<", "\\u003c")


def _block(block: Block) -> Element:
    if isinstance(block, Paragraph):
        return _line("p", block.line)
    if isinstance(block, Items):
        return Element("ul", [_line("li", line) for line in block.lines])
    if isinstance(block, Code):
        if block.syntax != "diff":
            return Element("pre", [block.text])
        return Element("pre", [*map(_diff_line, block.text.rstrip("\n").split("\n"))], "diff")
    head = Element("tr", [Element("th", [name]) for name in block.heads])
    rows = Element("tbody", [Element("tr", [_line("td", c) for c in row]) for row in block.rows])
    return Element("div", [Element("table", [Element("thead", [head]), rows])], "table")


def _line(tag: str, line: Line) -> Element:
    return Element(tag, [Element("code", [str(s)]) if isinstance(s, Mono) else s for s in line])


def _diff_line(line: str) -> Element:
    return Element("span", [line + "\n"], diff_line_kind(line))


def _markup(element: Element | str) -> str:
    if isinstance(element, str):
        return _text(element)
    look = f' class="{element.look}"' if element.look else ""
    return f"<{element.tag}{look}>{''.join(map(_markup, element.children))}</{element.tag}>"


def _text(text: str) -> str:
    return escape(plain(text, lines=True))
