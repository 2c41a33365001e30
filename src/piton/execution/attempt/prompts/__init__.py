"""The prompt of an agent or a gate, and the work order of a turn.

The task comes first, and a section with nothing to say is left out. Whatever another node or a
command wrote is marked as data. What a person wrote is not. tests/library/prompts/ has examples.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from piton.execution.attempt import plans
from piton.execution.attempt.context import Attempt
from piton.execution.attempt.prompts import results, rules
from piton.execution.attempt.prompts.quotes import Quotes, as_json
from piton.execution.order import Order, Upstream
from piton.graph.expressions import as_data, as_text
from piton.graph.results import Changes, Result

# For a gate that judges changes to files, checks or commands.
REVIEWER_ROLE = """\
You are a reviewer. Judge from the files and the evidence, and change nothing. Someone's claim \
that a thing works is not evidence. Choose one verdict:

- accept: the work meets the task, and you saw the proof.
- revise: it has faults that its maker can mend. List each under "findings".
- reject: it is wrong in a way that more work will not mend.
- blocked: you cannot judge, because something that you need is missing."""
# For any other gate, such as one that judges a plan or the size of a task.
JUDGE_ROLE = """\
You decide whether the run goes on. Check what you are told wherever you can, and change nothing. \
Choose one verdict, by the terms above:

- accept: it meets those terms, so the run may go on.
- revise: it would meet them after changes. List each under "findings".
- reject: it does not meet them, and changes will not help.
- blocked: you cannot judge, because something that you need is missing."""
PICKER_ROLE = """\
Each candidate below did the same task in a copy of the project, and passed its checks. Only the \
one that you choose is kept. The project's files hold none of their changes, so judge from the \
patches and the evidence. Their order means nothing. Say in a few lines why your choice is better \
than the others, and give its number as the route."""
# A request that is longer than this is not repeated if the task holds it.
SHORT_REQUEST = 300


def save_prompt(attempt: Attempt, file: Path | None = None) -> str:
    """Compose the prompt and keep it with the launch. A turn names the `file` for its answer."""
    order, quotes = attempt.order, Quotes(attempt.folder)
    # What this attempt must act on is quoted first, so that a long history cannot crowd it out.
    checks = [*results.evidence_lines(attempt.result.evidence, "this gate", quotes, gate=True)]
    candidates = [*results.candidates(order, quotes)]
    task = as_text(order.node.body).strip()
    parts = [quotes.with_named_files(task, can_open=not rules.has_no_tools(order))]
    reviews, last_attempt = _reviews(order, quotes), [*results.last_attempt(order, quotes)]
    sections = [
        ("Further instructions from the user", _comments(order.comments)),
        ("Your role", [order.agent.instructions if order.agent else "", _role(order)]),
        ("The whole run", [*_whole_run(order, task)]),
        ("What was agreed before the run", [_brief(order)]),
        ("The plan that you are to write", _plan_instructions(order)),
        ("What the makers were asked to do", [*_makers_tasks(order)]),
        ("Checks that Piton has just run", checks),
        ("Results of earlier nodes", results.earlier_nodes(order, quotes)),
        ("The candidates", candidates),
        ("What earlier rounds were sent back for", reviews),
        ("The last attempt", last_attempt),
        ("Why there is another round", [_round_note(order)]),
        ("What went wrong before", _feedback(order)),
        ("Conversation so far", attempt.progress.exchange),
    ]
    for title, paragraphs in sections:
        if text := "\n\n".join(filter(None, paragraphs)):
            parts.append(f"## {title}\n\n{text}")
    lines = [*rules.work_rules(order, turn=file is not None), *rules.answer_rules(attempt, file)]
    if lines:
        parts.append("## Rules\n\n" + "\n".join(f"- {line}" for line in lines))
    prompt = attempt.mask("\n\n".join(parts) + "\n")
    attempt.folder.prompt(order.launch).write_text(prompt, "utf-8")
    return prompt


def continuation(order: Order) -> str:
    """What is said when an earlier conversation is taken up again."""
    parts = [user_message(message) for message in order.messages]
    if not parts:
        parts.append("You were interrupted. Look at what is already done, and do not repeat it.")
    parts += _comments(order.comments)
    if order.feedback:
        parts.append(as_data("the earlier failure", order.feedback))
    return "\n\n".join([*parts, "Carry on with the task, and answer as you were first asked to."])


def user_message(message: str) -> str:
    return f"The user says: {message}"


def reminder(order: Order, problem: Exception) -> str:
    form = rules.answer_format(order)
    return f"Your answer {problem}\n\nDo not do the work again. Reply with nothing but {form}"


def _comments(comments: Sequence[str]) -> list[str]:
    if not comments:
        return []
    return [
        "The user saw this work and sent it back with these instructions. Follow them all. Where "
        "one differs from the task or from an earlier one, the later one holds.",
        _numbered(comments),
    ]


def _numbered(texts: Sequence[str]) -> str:
    indented = (text.strip().replace("\n", "\n   ") for text in texts)
    return "\n".join(f"{number}. {text}" for number, text in enumerate(indented, 1))


def _role(order: Order) -> str:
    if order.node.kind != "gate":
        return PICKER_ROLE if order.candidates else ""
    if order.tasks:
        judges_work = not all(task.read_only for task in order.tasks)
    else:
        judges_work = order.proof or any(map(_left_proof, order.upstream))
    return REVIEWER_ROLE if judges_work or order.node.check else JUDGE_ROLE


def _left_proof(earlier: Upstream) -> bool:
    result = earlier.result or Result("passed")
    changes = result.changes or Changes()
    return bool(earlier.command or result.evidence or changes.files or changes.unchecked)


def _whole_run(order: Order, task: str) -> Iterator[str]:
    if order.goal or order.request:
        yield "Your task is one step of a run. Do that step, and leave the rest to the others."
    if order.request and (len(order.request) <= SHORT_REQUEST or order.request not in task):
        yield f"The user started the run with: {order.request}"
    if order.goal:
        yield f"What its steps achieve together: {order.goal}"


def _brief(order: Order) -> str:
    return as_json(order.brief.content, indent=2) if order.brief and order.brief.content else ""


def _plan_instructions(order: Order) -> list[str]:
    return plans.instructions(order.planning) if order.planning else []


def _makers_tasks(order: Order) -> Iterator[str]:
    for task in order.tasks:
        yield as_data(f"the task of {task.node}", task.text)
        if task.comments:
            yield (
                f"The user then sent the work of {task.node} back with these instructions. They "
                "are part of its task, and a later one overrides an earlier one."
            )
            yield _numbered(task.comments)


def _reviews(order: Order, quotes: Quotes) -> list[str]:
    reviews = [
        quotes.output(f"review {number}", review, None)
        for number, review in enumerate(order.reviews, 1)
        if review != order.feedback
    ]
    use = "Check that these are dealt with too." if _judges(order) else "These still hold."
    return [*reviews, use] if reviews else []


def _round_note(order: Order) -> str:
    return order.round_note and as_data("the end of the last round", order.round_note)


def _feedback(order: Order) -> list[str]:
    use = (
        "Judge the work as it is now."
        if _judges(order)
        else "Deal with each fault that this names."
    )
    return [as_data("the earlier failure", order.feedback), use] if order.feedback else []


def _judges(order: Order) -> bool:
    return order.node.kind == "gate" or bool(order.candidates)
