"""The prompt of an agent or a gate, and the work order of a turn.

The task comes first, and a section with nothing to say is left out. Whatever another node or a
command wrote is marked as data.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from piton.execution.attempt import plans
from piton.execution.attempt.answers import BLOCKED, UNCHANGED, must_change_files
from piton.execution.attempt.context import Attempt, Failed, must_write_handoff
from piton.execution.attempt.evidence import is_artifact, measure
from piton.execution.capture import was_cut
from piton.execution.order import Order, Upstream
from piton.folder import RunFolder
from piton.graph.expressions import as_data, as_text
from piton.graph.model import EVERYWHERE
from piton.graph.results import Changes, Evidence, Ref, Result, TestEdits

# Bytes of one quoted text, of one patch, and of all quotations in a prompt.
QUOTE_BYTES = 12 << 10
PATCH_BYTES = 48 << 10
TOTAL_BYTES = 128 << 10
MAX_LISTED = 50
LANGUAGES = {"ko": "Korean", "ja": "Japanese", "zh": "Chinese"}
# Kinds whose output may be a maker's account of its own work, which a gate must not see.
MAKERS = ("agent", "turn", "graph", "join")

GATE_ROLE = """\
You are a reviewer. Judge from the files and the evidence, and change nothing. Someone's claim \
that a thing works is not evidence. Choose one verdict:

- accept: the work meets the task, and you saw the proof.
- revise: it has faults that its maker can mend. List each under "findings".
- reject: it is wrong in a way that more work will not mend.
- blocked: you cannot judge, because something that you need is missing."""
VERDICT_FORM = 'one JSON object: {"verdict": "...", "reasons": ["..."], "findings": ["..."]}'


def save_prompt(attempt: Attempt, file: Path | None = None) -> str:
    """Compose the prompt and keep it with the launch. A turn names the `file` for its answer."""
    order, quotes = attempt.order, Quotes(attempt.folder)
    gate = order.node.kind == "gate"
    # Quoted first, so that a long history cannot crowd out what this attempt must act on.
    checks = [*_evidence(attempt.result.evidence, "this gate", quotes, gate=True)]
    use = "Judge the work as it is now." if gate else "Deal with each fault that this names."
    feedback = [as_data("the earlier failure", order.feedback), use] if order.feedback else []
    reviews = [
        quotes.output(f"review {number}", review, None)
        for number, review in enumerate(order.reviews, 1)
        if review != order.feedback
    ]
    if reviews:
        reviews.append("Check that these are dealt with too." if gate else "These still hold.")
    sections = [
        ("Your role", [order.agent.instructions if order.agent else "", GATE_ROLE if gate else ""]),
        ("The goal of the whole run", [order.goal]),
        ("What was agreed before the run", [_brief(order)]),
        ("The plan that you are to write", _plan_instructions(order)),
        ("Checks that Piton has just run", checks),
        ("Results of earlier nodes", _upstream(order, quotes)),
        ("What earlier rounds were sent back for", reviews),
        ("What went wrong before", feedback),
        ("Conversation so far", attempt.progress.exchange),
    ]
    parts = [as_text(order.node.body).strip()]
    for title, paragraphs in sections:
        if text := "\n\n".join(filter(None, paragraphs)):
            parts.append(f"## {title}\n\n{text}")
    if rules := [*_work_rules(order, turn=file is not None), *_answer_rules(attempt, file)]:
        parts.append("## Rules\n\n" + "\n".join(f"- {rule}" for rule in rules))
    prompt = attempt.mask("\n\n".join(parts) + "\n")
    attempt.folder.prompt(order.launch).write_text(prompt, "utf-8")
    return prompt


def continuation(order: Order) -> str:
    """What is said when an earlier conversation is taken up again."""
    parts = [user_message(message) for message in order.messages]
    if not parts:
        parts.append("You were interrupted. Look at what is already done, and do not repeat it.")
    if order.feedback:
        parts.append(as_data("the earlier failure", order.feedback))
    return "\n\n".join([*parts, "Carry on with the task, and answer as you were first asked to."])


def user_message(message: str) -> str:
    return f"The user says: {message}"


def _plan_instructions(order: Order) -> list[str]:
    return plans.instructions(order.planning) if order.planning else []


def reminder(order: Order, problem: Exception) -> str:
    form = _answer_format(order)
    return f"Your answer {problem}\n\nDo not do the work again. Reply with nothing but {form}"


def _brief(order: Order) -> str:
    return _json(order.brief.content, indent=2) if order.brief and order.brief.content else ""


def _has_no_tools(order: Order) -> bool:
    """A `chat` model gets no rules about files: a small one would answer those, not the task."""
    return order.agent is not None and order.agent.backend == "chat"


def _is_in_users_repository(order: Order) -> bool:
    """Whether the agent may run git in the user's own repository."""
    node, workspace = order.node, Path(order.workspace)
    apart = order.isolation == "run" or (order.isolation == "node" and bool(node.scope))
    if node.kind != "agent" or apart or _has_no_tools(order):
        return False
    return any((folder / ".git").exists() for folder in (workspace, *workspace.parents))


def _work_rules(order: Order, *, turn: bool) -> Iterator[str]:
    node = order.node
    if turn and node.cwd:
        yield f"Work in {Path(order.workspace, node.cwd)}."
    base = " (paths are from the top of the workspace)" if node.cwd else ""
    if node.scope == () and not _has_no_tools(order):
        others = "other " if turn or node.handoff or node.produces else ""
        yield f"Change no {others}files."
    elif node.scope not in (None, (), EVERYWHERE):
        yield f"Change only files that match {_listed(node.writes)}{base}. Any other change fails."
    if _is_in_users_repository(order):
        yield (
            "This is the user's own checkout. Unless the task asks for it, leave git's state "
            "alone: do not commit, check out, stash or reset."
        )
    if order.tests:
        yield (
            f"Files that match {_listed(order.tests)} are tests. If you change or delete one, or "
            "the test runner's config, your code is also run against the tests as they were, and "
            "a person is asked if it fails them."
        )
    if node.fails_before:
        yield "Your tests must fail on the code as it was before your change. Piton checks that."
    files, task = order.env.get("PITON_FILES"), as_text(node.body)
    if files and (files in task or "PITON_FILES" in task) and not _has_no_tools(order):
        yield f"Whatever else these rules say, you may read and write in $PITON_FILES: {files}"
    if must_change_files(node):
        yield f'If no file needs to change, say "{UNCHANGED} why" in your answer.'
    if node.targets:
        yield f"Act on these targets and no others: {_listed(node.targets)}."
    if node.produces:
        yield f"These files must exist when you finish{base}: {_listed(node.produces)}."
    if must_write_handoff(order):
        yield (
            f"Write a note for those who work after you to {node.handoff}{base}: what you did, "
            "what you decided and what is still open. Write it anew even if it exists."
        )
    if node.kind != "gate":
        for check in node.check:
            yield f"When you finish, Piton runs this check, which must pass: {as_text(check)}"
    if order.language != "en":
        language = LANGUAGES.get(order.language, f'the language "{order.language}"')
        yield f"Write text for people in {language}. Keep code, JSON keys and set words as given."


def _answer_rules(attempt: Attempt, file: Path | None) -> Iterator[str]:
    order, node = attempt.order, attempt.node
    form = _answer_format(order)
    if file is not None:
        yield f"Write your answer to {file}." + (form and f" The file must hold only {form}")
        yield "Then hand it in: " + attempt.command_line("submit", order.address, "--resume")
        return
    if form:
        yield f"Answer with nothing but {form}"
    if node.kind != "gate" and not _has_no_tools(order):
        field = " (in JSON, as the value of any text field)" if node.schema is not None else ""
        yield f'Only if you cannot go on without the user, begin with "{BLOCKED}" and ask{field}.'


def _answer_format(order: Order) -> str:
    """The shape that the answer must have. Empty if it is free."""
    node = order.node
    if order.planning and node.schema is None:
        return plans.ANSWER_FORM
    schema = "" if node.schema is None else f"JSON that meets this schema: {_json(node.schema)}"
    if node.kind == "gate":
        items = (
            " If only some items of a list need more work, add their labels (the `api` of "
            '`test[api]`) as "items": ["..."].'
        )
        return f"{VERDICT_FORM}.{items if node.back else ''}" + (schema and f" It must be {schema}")
    if node.routes:
        route = f'{{"route": NAME}}, where NAME is one of {_json(node.routes)}'
        return (
            f"{schema}. It must include {route}" if schema else f"text that ends in a line {route}"
        )
    return schema


class Quotes:
    """Quotes texts within one budget. Whatever is cut can be read at the path that is given."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._left = TOTAL_BYTES

    def path(self, ref: Ref) -> Path:
        return self._folder.path / ref.path

    def output(self, source: str, value: Any, ref: Ref | None) -> str:
        if ref is None:
            text = as_text(value)
            if (size := len(text.encode())) <= min(QUOTE_BYTES, self._left):
                self._left -= size
                return as_data(source, text)
            ref = self._folder.store(text.encode())
        return self.file(source, ref)

    def file(self, source: str, ref: Ref, limit: int = QUOTE_BYTES) -> str:
        room, path = min(limit, self._left, ref.size), self.path(ref)
        _require_intact(path, ref, source)
        whole = f"All {ref.size:,} bytes of {source} are in {path}"
        if was_cut(path):
            whole = f"The middle of {source} is lost: it passed 256 MiB. Its two ends are in {path}"
        if room < min(ref.size, 200):
            return whole
        self._left -= room
        with path.open("rb") as file:
            if room == ref.size:
                return as_data(source, file.read(room).decode(errors="replace"))
            # Both ends: a document opens with its point, and a log closes with it.
            head = file.read(room // 2)
            file.seek(ref.size - room // 2)
            ends = head + b"\n[...]\n" + file.read(room // 2)
        return f"{as_data(source, ends.decode(errors='replace'))}\nThat is an excerpt. {whole}"


def _require_intact(path: Path, ref: Ref, source: str) -> None:
    # A log may go on past the part that is its output.
    if not path.is_file() or measure(path, ref.size) != (ref.size, ref.sha256):
        raise Failed(
            "evidence",
            f"{path}, which holds {source}, is missing or has changed since it was recorded. "
            "Have it made again with `piton rewind`.",
        )


def _upstream(order: Order, quotes: Quotes) -> list[str]:
    gate = order.node.kind == "gate"
    paragraphs = []
    for earlier in order.upstream:
        facts = list(_facts(earlier, quotes, gate=gate))
        if facts or gate or earlier.status != "passed":
            paragraphs += [f"### {earlier.node} ({earlier.status})", *facts]
    return paragraphs


def _facts(earlier: Upstream, quotes: Quotes, *, gate: bool) -> Iterator[str]:
    result, name = earlier.result, earlier.node
    if result is None:
        return
    hide_account = gate and earlier.kind in MAKERS and not (result.ref and is_artifact(result.ref))
    if earlier.command:
        yield quotes.output(f"the command of {name}", earlier.command, None)
        if result.exit_code is not None:
            yield f"The command exited with {result.exit_code}."
    if (result.ref or result.output not in (None, "")) and not (earlier.quoted or hide_account):
        yield quotes.output(f"the output of {name}", result.output, result.ref)
    yield from _streams(earlier, result, quotes)
    if result.failure and hide_account:
        yield f"Its failure was of the class {result.failure.kind}."
    elif result.failure:
        text = f"{result.failure.message}\n{result.failure.tail}".strip()
        yield quotes.output(f"the failure of {name}", text, None)
    if result.changes:
        yield from _changes(result.changes, name, quotes, gate=gate)
    if result.tests and gate:
        yield from _test_edits(result.tests)
    yield from _evidence(result.evidence, name, quotes, gate=gate)


def _streams(earlier: Upstream, result: Result, quotes: Quotes) -> Iterator[str]:
    """The last lines of a command's streams, unless its output or failure shows them already."""
    output = result.output if isinstance(result.output, str) else ""
    failure = result.failure.tail if result.failure else ""
    is_output = earlier.stdout in output or bool(result.ref and not result.ref.json)
    streams = {"output": "" if is_output else earlier.stdout, "error": earlier.stderr}
    for stream, end in streams.items():
        if end and end not in failure:
            yield quotes.output(f"the end of the standard {stream} of {earlier.node}", end, None)


def _test_edits(edits: TestEdits) -> Iterator[str]:
    if edits.weakened:
        yield (
            f"It deleted, took lines from or marked as skipped these tests: "
            f"{_listed(edits.weakened)}. Check that they prove no less than they did."
        )
    if edits.config:
        yield f"It changed how the tests are run, in {_listed(edits.config)}."
    if edits.passed_old:
        yield "Its code also passes the tests as they were."
    elif edits.failure:
        yield "Its code was not shown to pass the tests as they were."
    if edits.failed_before:
        yield f"With its tests, the old code fails the check {_json(edits.failed_before.name)}."


def _changes(changes: Changes, name: str, quotes: Quotes, *, gate: bool) -> Iterator[str]:
    if changes.files:
        yield f"It changed {_listed(changes.files)}."
    elif gate and changes.unchecked:
        yield f"Its changes are not known: {changes.unchecked}"
    elif gate:
        yield "Git shows no file changed by it."
    if changes.left_by_checks and gate:
        yield f"Its checks left {_listed(changes.left_by_checks)}, which is not its work."
    if changes.patch and gate:
        yield quotes.file(f"the patch of {name}", changes.patch, PATCH_BYTES)
    elif changes.patch:
        yield f"Its patch is in {quotes.path(changes.patch)}"


def _evidence(facts: Sequence[Evidence], name: str, quotes: Quotes, *, gate: bool) -> Iterator[str]:
    if files := [fact.name for fact in facts if fact.kind == "file"]:
        yield f"It left the files {_listed(files)}."
    for fact in facts:
        if fact.kind == "check":
            yield f"The check {_json(fact.name)} exited with {fact.exit_code}."
            if fact.ref and fact.ref.size and (gate or fact.exit_code):
                yield quotes.file(f"the output of a check of {name}", fact.ref)
        elif fact.kind == "handoff":
            yield f"Its handoff is {_json(fact.name)}."
            if fact.ref and not gate:
                yield quotes.file(f"the handoff of {name}", fact.ref)


def _listed(names: Iterable[str]) -> str:
    """Names in quotes, since a file's name is text that someone else chose."""
    names = list(names)
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(map(_json, names[:MAX_LISTED])) + more


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
