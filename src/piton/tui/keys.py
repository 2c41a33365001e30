"""The keys, the help line and the help page."""

from rich.text import Text
from textual.binding import Binding, BindingType

from piton.control.views.display import is_open
from piton.control.views.run_reader import Status
from piton.graph.kinds import KINDS
from piton.tui.tab_contents import TABS

# Key -> its verb and what that does.
VERBS = {
    "p": ("pause", "Start nothing new. What is running goes on to its end"),
    "r": ("resume", "Go on, under a runner that outlives the inspector"),
    "s": ("step", "Let one more node start, and stay paused"),
    "x": ("cancel", "Stop the run, after asking"),
    "a": ("approve", "Read an open approval, and say yes; or overrule a gate"),
    "d": ("deny", "Read an open approval, and say no"),
    "v": ("revise", "Send the work back to its agents, with a comment"),
    "t": ("retry", "Retry the node under the cursor, or all that failed"),
    "m": ("message", "Answer a question, give a signal, or steer the agent under the cursor"),
    "o": ("resolve", "Settle a `once` node in doubt, or a merge conflict"),
}
MOVES = {
    "↑ ↓": "Move or scroll; also j, k, PgUp, PgDn, Home and End",
    "← →": "The run above or below",
    "Tab": "Go between runs, nodes and the detail pane",
    "1 … 6": ", ".join(TABS),
    "[ ]": "Within a tab: another stream, attempt, round or check",
    "Enter": "Enlarge the detail pane",
    "n": "The next node that waits, runs or has failed",
    ":": "Type any other verb, such as rewind or limit",
    "/": "Find nodes by id, title or status",
    "Esc": "Shrink the pane, drop the search, or follow the run again",
    "q": "Quit. Runs go on",
}
# What these keys give while a Korean input method is on.
_HANGUL = dict(zip("prsxadvtmonq", "ㅔㄱㄴㅌㅁㅇㅍㅅㅡㅐㅜㅂ", strict=True))

BINDINGS: list[BindingType] = [
    *(Binding(f"{key},{_HANGUL[key]}", f"decide('{verb}')") for key, (verb, _) in VERBS.items()),
    *(Binding(str(number + 1), f"tab({number})") for number in range(len(TABS))),
    Binding("left", "other_run(-1)", priority=True),
    Binding("right", "other_run(1)", priority=True),
    Binding("left_square_bracket", "document(-1)"),
    Binding("right_square_bracket", "document(1)"),
    Binding("enter", "enlarge"),
    Binding("escape", "escape"),
    Binding(f"n,{_HANGUL['n']}", "next"),
    Binding("colon", "decide('other')"),
    Binding("slash", "search"),
    Binding("question_mark", "help"),
    Binding(f"q,{_HANGUL['q']}", "quit"),
    Binding("ctrl+c", "quit", priority=True),
]


def help_line(status: Status | None, width: int) -> Text:
    """Keys with nothing to act on are dim. They still answer, by saying why not."""
    usable = _usable_keys(status) if status else set()
    # The rarer keys appear only when they are needed, and in a narrow window push idle ones out.
    always = "" if width < 110 and usable & {"v", "m", "o"} else "prsxadt"
    keys = [(key, verb) for key, (verb, _) in VERBS.items() if key in usable or key in always]
    if width >= 110:
        keys += [("/", "find"), ("n", "next")]
    keys += [("?", "help"), ("q", "quit")]
    line = Text(" ")
    for key, name in keys:
        idle = key in VERBS and key not in usable
        line.append(key, "dim" if idle else "bold cyan").append(f" {name}  ", "dim" if idle else "")
    return line


def help_page() -> list[Text]:
    rows = {key: about for key, (_, about) in VERBS.items()} | {"": ""} | MOVES
    return [Text.assemble((f"{key:<7}", "bold cyan"), about) for key, about in rows.items()]


def _usable_keys(status: Status) -> set[str]:
    waiting = status.nodes.values() if status.counts.get("waiting") else ()
    reasons = {node.request.reason for node in waiting if node.request and is_open(node.request)}
    nodes = status.nodes.values()
    failed = (node for node in nodes if node.status == "failed" and not node.tolerated)
    refused = "verdict" in reasons or any(node.kind == "gate" and node.verdict for node in failed)
    is_reviewable = refused or "approval" in reasons or status.state == "COMPLETE"
    keys = {
        "psx": not status.ended,
        "r": not status.ended and status.state != "RUNNING",
        "ad": "approval" in reasons,
        "a": refused,
        "v": (is_reviewable or status.reason == "exhausted")
        and any(KINDS[node.kind].is_agent_work for node in nodes),
        "t": "failed" in status.counts or "cancelled" in status.counts,
        "m": bool(reasons & {"question", "verdict", "signal"}),
        "o": bool(reasons & {"reconcile", "conflict"} or status.in_doubt),
    }
    return {key for group, fits in keys.items() if fits for key in group}
