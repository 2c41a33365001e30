"""The judge: it compares what a finished run claims with what its nodes say that they did."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple


class Line(NamedTuple):
    place: int
    what: str
    node: str
    start: tuple[int, int]
    token: str
    detail: str


def read(text):
    lines = []
    for place, line in enumerate(text.splitlines()):
        what, node, round, attempt, token, detail = line.split(" ", 5)
        lines.append(Line(place, what, node, (int(round), int(attempt)), token, detail))
    return lines


def judge(work, lines, claims, losses=0, *, exact=True, salvaged=False):
    """`claims` is address -> (status, exit code, output). Returns how many starts were repeats.

    A start may be repeated once for each of `losses`: the times that nobody could see how the
    running nodes ended. The starts are not `exact` once a node has failed of its losses, since
    that can send a loop back. In a `salvaged` run the needs of a `once` node may run again after
    its effect, which stands.
    """
    by = defaultdict(list)
    for line in lines:
        assert line.what != "overlap", f"two live copies of {line.node}"
        by[line.what, line.node].append(line)
    repeats = 0
    for address, expected in work.items():
        begins = by["begin", address]
        starts = Counter(line.start for line in begins)
        assert not exact or set(starts) == set(expected.starts), f"{address} began as {starts}"
        assert all(count <= 1 + losses for count in starts.values()), f"{address} was repeated"
        repeats += starts.total() - len(starts)
        if claims[address][0] != "lost":
            _judge_claim(address, expected.role, by, *claims[address])
            _judge_order(address, work, by, claims, salvaged and expected.role == "once")
    return repeats


def _judge_claim(address, role, by, status, code, output):
    assert by["begin", address], f"{address} is {status}, and never began"
    last = by["begin", address][-1]
    ends = [line for line in by["end", address] if line.token == last.token]
    if role == "once":
        effects = len(by["effect", address])
        assert effects == 1, f"{address} had its effect {effects} times"
        assert status == "passed", f"{address} had its effect, and is {status}"
        if output is None:
            return
    assert ends, f"{address} is {status}, and its last copy never ended"
    real = int(ends[0].detail)
    assert status == ("failed" if real else "passed"), f"{address} exited {real}, and is {status}"
    assert role == "agent" or code == real, f"{address} exited {real}, not {code}"
    printed = "." * 150_000 * (role == "loud") + last.token
    assert output == printed, f"{address} has an output that its last copy did not print"
    if role == "check":
        checked = any(line.place > ends[0].place for line in by["checked", address])
        assert checked, f"{address} passed unchecked"


def _judge_order(address, work, by, claims, outlived):
    last, after = by["begin", address][-1], work[address].after
    heard = [need for need in after if claims[need][0] != "lost"]
    for need in heard:
        done = by["approved", need][:1] or by["effect", need] or by["end", need]
        in_order = done and done[0 if outlived else -1].place < last.place
        assert in_order, f"{address} began before {need} was done"
    outputs = {claims[need][2] for need in after}
    stale = set(re.findall(r"t\d+x", last.detail)) - outputs
    assert outlived or not stale, f"{address} was given {stale}, which is no need's output"
