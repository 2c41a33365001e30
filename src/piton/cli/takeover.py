"""`piton takeover`."""

import sys

import click

from piton.cli.common import Session, authored, verb, words_argument
from piton.cli.text import plain, say, warn
from piton.control.running.takeover import Takeover, record, wait_until_ready
from piton.control.views.run_reader import handle_of
from piton.errors import Refused


@verb()
@words_argument("[RUN] NODE")
@click.option("--shell", is_flag=True, help="Open your shell, and not the agent's program.")
@click.option("--answer", metavar="TEXT", help="The node's answer, which later nodes are given.")
@authored
def takeover(
    session: Session, words: tuple[str, ...], shell: bool, answer: str | None, reason: str
) -> int:
    """Do an agent's work yourself, in its folder and its conversation.

    It stops the agent and opens the agent's own program. When you leave that, the node's scope
    and checks judge the work. A node that has ended runs again, along with the nodes after it.
    """
    if session.json:
        raise click.UsageError("takeover opens a program in this terminal, so it has no --json.")
    if not (shell or sys.stdin.isatty()):
        raise click.UsageError("the agent's program needs a terminal. Use one, or add --shell.")
    run, (node,) = session.run_and(words, "NODE")
    address = record(handle_of(run), node, reason)
    name = plain(address)
    say(f"[takeover] waiting until {name} is ready for you")
    taken = wait_until_ready(handle_of(run), address)

    def opening(program: str) -> None:
        say(
            f"[takeover] the task of {name} is in {plain(str(taken.prompt))}",
            f"[takeover] opening {plain(program)} in {plain(str(taken.folder))}. "
            "When you leave it, your work is checked.",
        )

    with taken.alone():
        taken.work(shell=shell, opening=opening)
        if answer is not None or taken.needs_answer:
            answer = _valid_answer(taken, answer)
        say(f"[takeover] checking {name}")
        failure = taken.hand_back(answer)
    if failure is None:
        say(f"[ok] {name}", f"Next: {session.command('wait', run.id)}")
        return 0
    say(
        *(f"[fail] {name} — {plain(failure.message, lines=True)}", plain(failure.tail, lines=True)),
        "If the node has attempts left, its agent makes the next one. "
        f"To go on yourself: {session.command('takeover', run.id, taken.node)}",
    )
    return 1


def _valid_answer(taken: Takeover, answer: str | None) -> str:
    while answer is None or (problem := taken.problem_with(answer)):
        why = "the node needs an answer" if answer is None else problem
        if not sys.stdin.isatty():
            raise Refused(f"{why}. It still waits for you: take it over again with --answer.")
        warn(f"{why}.")
        answer = str(click.prompt(f"The answer of {plain(taken.node)}"))
    return answer
