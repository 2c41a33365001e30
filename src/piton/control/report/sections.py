"""A report laid out for people, in its language and free of any markup.

Every string here may hold what a user, a command or a model wrote. Whoever draws it escapes it.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict

from piton.control.report import model
from piton.control.report.notes import listed
from piton.control.report.translations import Words
from piton.control.views.display import duration

ROWS = 200

T = TypeVar("T")


class Mono(str):
    """A name, path or command, to be shown exactly and as code."""

    __slots__ = ()


Line = tuple[str, ...]


class Paragraph(NamedTuple):
    line: Line


class Items(NamedTuple):
    lines: list[Line]


class Table(NamedTuple):
    heads: list[str]
    rows: list[Sequence[Line]]


class Code(NamedTuple):
    text: str
    syntax: str


Block = Paragraph | Items | Table | Code


class Section(NamedTuple):
    # The same in every language.
    key: str
    title: str
    blocks: list[Block]


def title(report: model.Report) -> str:
    return Words(report.language)("title", run=report.run)


def sections(report: model.Report) -> list[Section]:
    """In the order of reading. A section with nothing to say is left out."""
    layout, doubts = _Layout(report), [_prose(note.text) for note in report.uncertainty]
    parts: dict[str, Iterable[Block]] = {
        "state": layout.state(),
        "path": layout.path(),
        "candidates": layout.candidates(),
        "evidence": layout.evidence(),
        "changes": layout.changes(),
        "unresolved": layout.unresolved(),
        "recoveries": layout.recoveries(),
        "decisions": layout.decisions(),
        "cost": layout.cost(),
        "uncertainty": [Items(doubts)] if doubts else [],
        "next": layout.next(),
        "journal": layout.journal(),
    }
    made = (Section(key, layout.words(key), list(blocks)) for key, blocks in parts.items())
    return [section for section in made if section.blocks]


class _Layout:
    def __init__(self, report: model.Report) -> None:
        self.report = report
        self.words = Words(report.language)

    def state(self) -> Iterator[Block]:
        report, words = self.report, self.words
        reason = f" ({report.reason})" if report.reason else ""
        detail = f": {report.detail}" if report.detail else ""
        yield Paragraph((Mono(report.state), *_prose(reason + detail)))
        lines = [
            _prose(words("graph", name=report.name, revision=report.revision)),
            (f"{words('workspace')}: ", Mono(report.workspace)),
            (words("period", began=_date(report.created_at), ended=_date(report.updated_at)),),
        ]
        if report.goal:
            lines.insert(0, (f"{words('goal')}: ", *_prose(report.goal)))
        yield Items(lines)
        if report.outputs:
            yield Paragraph((f"{words('outputs')}:",))
            yield Code(json.dumps(report.outputs, ensure_ascii=False, indent=2), "json")

    def path(self) -> Iterator[Block]:
        words = self.words

        def row(step: model.Step) -> Sequence[Line]:
            status = step.verdict if step.kind == "gate" and step.verdict else words(step.status)
            if step.cached:
                status = words("cached", status=status, run=step.cached)
            return (
                self.name(step.node, step.round),
                (step.kind,),
                (words("replaced", status=status) if step.replaced else status,),
                (str(step.attempts or ""),),
                (duration(step.seconds) if step.attempts else "",),
                (step.model or "",),
                _prose("; ".join(step.reasons)),
            )

        heads = ("node", "kind", "result", "attempts", "time", "model", "why")
        yield from self.table(heads, self.report.path, row)

    def candidates(self) -> Iterator[Block]:
        words, contests = self.words, self.report.best_of
        winners = {contest.winner for contest in contests}

        def row(one: model.Candidate) -> Sequence[Line]:
            return (
                _mono(one.node),
                (words("won" if one.node in winners else one.status),),
                (one.agent or "",),
                (one.model or "",),
                _prose(listed(one.files)),
                (f"{one.patch_bytes:,}" if one.patch else "",),
                ("" if one.score is None else f"{one.score:g}",),
                (duration(one.seconds),),
                (self.money(one.cost_usd) if one.agent else "",),
                _mono(one.ref),
                _prose(one.failure.partition("\n")[0]),
            )

        heads = ("node", "result", "agent", "model", "files", "patch_bytes", "score", "time")
        for contest in contests[:ROWS]:
            text = words("won.by", winner=contest.winner, why=contest.why)
            outcome = _prose(text if contest.winner else words("won.none"))
            yield Paragraph((*self.name(contest.node, contest.round), ": ", *outcome))
            yield from self.table((*heads, "cost", "kept", "why"), contest.candidates, row)
        yield from self.more(len(contests))

    def evidence(self) -> Iterator[Block]:
        words = self.words

        def proof(one: model.Verification) -> Sequence[Line]:
            return _mono(one.node), _prose(one.claim), (words(one.status),), _mono(one.tree)

        def row(fact: model.Fact) -> Sequence[Line]:
            found: Line = ()
            if fact.sha256:
                found = (words("bytes", size=fact.size), " ", Mono(fact.sha256[:16]))
            elif fact.exit_code is not None:
                found = (words("exit", code=fact.exit_code),)
            kind = (words(f"fact.{fact.kind}"),)
            return _mono(fact.node), kind, _mono(fact.name), found, self.file(fact.kept)

        yield from self.table(("node", "claim", "result", "tree"), self.report.verification, proof)
        yield from self.table(("node", "kind", "what", "result", "kept"), self.report.evidence, row)
        yield from self.table(("run_files",), self.report.files, lambda path: (self.file(path),))

    def changes(self) -> Iterator[Block]:
        words, changes = self.words, self.report.changes
        for one in changes[:ROWS]:
            text = words("change.files" if one.files else "change.none", files=listed(one.files))
            text += words("change.outside", files=listed(one.outside)) if one.outside else ""
            text += words("change.unmerged", ref=one.unmerged) if one.unmerged else ""
            patch = (words("change.patch"), *self.file(one.patch)) if one.patch else ()
            yield Paragraph((*self.name(one.node, one.round), *_prose(text), *patch))
            if one.diff:
                yield Code(one.diff, "diff")
        yield from self.more(len(changes))
        if self.report.other_changes:
            yield Paragraph(_prose(words("change.other")))
            yield Code(self.report.other_changes, "diff")

        def row(action: model.Action) -> Sequence[Line]:
            return (
                _mono(action.node),
                (action.access,),
                _mono(action.command),
                (", ".join(action.targets),),
                (words(action.outcome),),
                (action.allowed_by,),
                (_date(action.at),),
            )

        heads = ("node", "kind", "what", "targets", "result", "allowed_by", "when")
        yield from self.table(heads, self.report.actions, row)

    def unresolved(self) -> Iterator[Block]:
        # What failed or waits comes before what merely follows from it.
        nodes = sorted(
            self.report.unresolved, key=lambda one: one.status not in ("failed", "waiting")
        )
        yield from self.table(
            ("node", "item", "result", "why"),
            nodes,
            lambda one: (
                _mono(one.node),
                _mono(one.item),
                (self.words(one.status),),
                _prose(one.why),
            ),
        )
        for one in nodes[:5]:
            if one.failure and one.failure.tail:
                yield Paragraph((Mono(one.node), ":"))
                yield Code(one.failure.tail, "text")

    def recoveries(self) -> Iterator[Block]:
        return self.table(
            ("node", "what", "why"),
            self.report.recoveries,
            lambda one: (_mono(one.node), (self.words(f"again.{one.kind}"),), _prose(one.after)),
        )

    def decisions(self) -> Iterator[Block]:
        def row(one: model.Decision) -> Sequence[Line]:
            what = (Mono(one.verb), f" {one.text}" if one.text else "")
            who = f"{one.by} ({one.channel})" if one.channel else one.by
            return (_date(one.at),), what, _mono(one.node), (who,), (one.reason,)

        return self.table(("when", "what", "node", "by", "why"), self.report.decisions, row)

    def cost(self) -> Iterator[Block]:
        cost, words = self.report.cost, self.words
        money = self.money(cost.cost_usd, cost.known_usd)
        text = words("cost.total", cost=money, tokens=cost.tokens, time=duration(cost.seconds))
        caps = [f"{name}={cap}" for name, cap in asdict(cost.limits).items() if cap is not None]
        yield Paragraph(
            _prose(f"{text} {words('cost.limits', limits=listed(caps))}" if caps else text)
        )
        if any(phase != "work" for phase in cost.critical_path):
            phases = cost.critical_path.items()
            parts = (words(f"phase.{phase}", time=duration(seconds)) for phase, seconds in phases)
            yield Paragraph((words("cost.path", parts=", ".join(parts)),))
        yield from self.table(
            ("model", "launches", "tokens", "cost"),
            cost.models,
            lambda one: (
                (one.model or words("unknown"),),
                (f"{one.launches:,}",),
                (f"{one.tokens:,}",),
                (self.money(one.cost_usd),),
            ),
        )
        spenders = [step for step in self.report.path if step.tokens or step.cost_usd]
        yield from self.table(
            ("node", "tokens", "cost"),
            sorted(spenders, key=lambda step: (-(step.cost_usd or 0), -step.tokens)),
            lambda one: (
                self.name(one.node, one.round),
                (f"{one.tokens:,}",),
                (self.money(one.cost_usd),),
            ),
        )

    def next(self) -> Iterator[Block]:
        notes = self.report.next
        for note in notes[:ROWS]:
            yield Paragraph(_prose(note.text))
            yield Code("\n".join(note.commands), "sh")
        yield from self.more(len(notes)) if notes else [Paragraph((self.words("nothing"),))]

    def journal(self) -> Iterator[Block]:
        yield Paragraph((self.words("head", seq=self.report.seq), " ", Mono(self.report.head)))

    def table(
        self, heads: Sequence[str], values: Sequence[T], row: Callable[[T], Sequence[Line]]
    ) -> Iterator[Block]:
        """A column that is empty in every row is left out."""
        if rows := [row(value) for value in values[:ROWS]]:
            used = [i for i in range(len(heads)) if any(any(cells[i]) for cells in rows)]
            titles = [self.words(heads[i]) for i in used]
            yield Table(titles, [[cells[i] for i in used] for cells in rows])
        yield from self.more(len(values))

    def more(self, count: int) -> Iterator[Block]:
        if count > ROWS:
            yield Paragraph(_prose(self.words("more", count=count - ROWS)))

    def name(self, node: str, round: int) -> Line:
        return Mono(node), self.words("round", round=round) if round > 1 else ""

    def file(self, path: str | None) -> Line:
        return _mono(path and path.removeprefix(f"{self.report.workspace}/"))

    def money(self, usd: float | None, least: float = 0.0) -> str:
        if usd is None and not least:
            return self.words("unknown")
        amount = least if usd is None else usd
        digits = f"{amount:.4f}" if 0 < amount < 0.1 else f"{amount:,.2f}"
        return self.words("cost.least", usd=digits) if usd is None else f"${digits}"


def _mono(text: str | None) -> Line:
    return (Mono(text),) if text else ()


def _prose(text: str) -> Line:
    parts = re.split(r"`([^`\n]+)`", text)
    return tuple(Mono(part) if index % 2 else part for index, part in enumerate(parts))


def _date(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
