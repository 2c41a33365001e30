"""The first lines that a run prints: its route, its gates, who pays, and what runs again."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from piton.cli.text import first_line, listed, plain, say, warn
from piton.control.running.billing import Payer
from piton.control.views.outline import Outline
from piton.control.views.steps import StepView
from piton.kernel.rerun import Effect

WAVES_SHOWN = 12
STEPS_SHOWN = 200


def opening(run: str, how: str, outline: Outline) -> list[str]:
    goal = f" — {first_line(outline.goal)}" if outline.goal else ""
    waves = [listed(wave, 5) for wave in outline.waves[:WAVES_SHOWN]]
    if len(outline.waves) > WAVES_SHOWN:
        waves.append(f"… ({outline.size:,} nodes in all)")
    lines = [f"[run] {plain(run)} {how}{goal}", f"[run] route: {' → '.join(waves)}"]
    if outline.gates:
        lines.append(f"[run] gates: {listed(outline.gates)}")
    return lines


def step_lines(steps: Sequence[StepView]) -> Iterator[str]:
    for step in steps[:STEPS_SHOWN]:
        if step.writes is None:
            scope = "its changes are not checked"
        else:
            scope = f"may change {', '.join(step.writes) or 'no file'}"
        if step.access in ("external", "destructive"):
            targets = f" on {', '.join(step.targets)}" if step.targets else ""
            scope += f"; {step.access}{targets}, so it needs approval"
        yield plain(f"[step] {step.node} ({step.kind}): {scope}")
        for field, command in step.commands:
            yield f"  {field}: " + plain(command, lines=True).replace("\n", "\n    ")
    if len(steps) > STEPS_SHOWN:
        yield f"[step] and {len(steps) - STEPS_SHOWN:,} more, which --json lists"


def say_who_pays(payers: list[Payer], *, silent: bool) -> None:
    """`silent` does not hide the warning that an API key may be billed unexpectedly."""
    if not silent:
        say(*(f"[run] billing: {plain(one.agent)} uses {plain(one.name)}" for one in payers))
    for warning in dict.fromkeys(one.warning for one in payers if one.warning):
        warn(warning)


def effect_lines(effect: Effect, most: int | None = 20) -> list[str]:
    lines = [f"rerun: {plain(node)} ({plain(why)})" for node, why in effect.rerun.items()]
    if most is not None and len(lines) > most:
        lines[most:] = [f"rerun: {len(lines) - most:,} more"]
    deleted = set(effect.deleted)
    shown = replace(effect, restored=tuple(at for at in effect.restored if at not in deleted))
    for label in ("added", "dropped", "kept", "restored", "deleted"):
        if names := getattr(shown, label):
            lines.append(f"{label}: {listed(names, most or len(names))}")
    if effect.saved:
        lines.append(f"the files as they were are saved in git as {effect.saved}")
    return lines if effect.rerun or effect.added or effect.dropped else [*lines, "nothing to rerun"]
