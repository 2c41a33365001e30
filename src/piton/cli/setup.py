"""`piton init` and `piton doctor`."""

import click

from piton.cli.common import Session, verb
from piton.cli.text import say, table
from piton.control.setup import init as first_files


@verb()
def init(session: Session) -> None:
    """Write a config and first graphs from what is found here."""
    made = first_files.init(session.project.workspace)
    if session.json:
        return session.emit(made)
    others = ", ".join(name for name in made.programs if name != made.agent)
    agent = made.agent or "none found; `piton doctor` says how to get one"
    rows = [
        ("agent", agent + (f" (also on PATH: {others})" if others else "")),
        ("checks", "; ".join(made.checks.values()) or "none found"),
        *(("wrote", name) for name in made.written),
        *(("kept", f"{name}, which was already there") for name in made.kept),
    ]
    say(*table(rows), "", "Next:", f"  {session.command('run', 'check')}")
    if made.agent:
        say(f'  {session.command("run", "change")} -i task="what to change"')
    if first_files.FIX in made.written:
        say(f'  {session.command("run", "fix")} -i bug="what goes wrong"')
    return None


@verb()
@click.option("--ask", is_flag=True, help="Put one question to each agent in use. Calls a model.")
def doctor(session: Session, ask: bool) -> int:
    """Say what works here, and how to mend what does not."""
    from piton.control.setup import doctor as control

    findings = control.doctor(session.project, ask=ask)
    broken = any(finding.state == "problem" for finding in findings)
    if session.json:
        session.emit({"ok": not broken, "findings": findings})
    else:
        say(*table((f"[{one.state}]", one.subject, " ".join(one.text.split())) for one in findings))
    return int(broken)
