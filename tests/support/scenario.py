"""Plays a scenario file against the kernel alone, with no process, disk or clock.

A line that starts with `>` is a command, and the `|` lines under it are its YAML. The lines after
that are the events that the kernel decided on. See `Player` for the commands.
"""

import shlex
from pathlib import Path

import yaml
from msgspec.structs import replace

from piton.errors import PitonError
from piton.formats import load_inline
from piton.graph.config import Agent, Config
from piton.graph.results import Changes, Failure, Ref, Result, Usage
from piton.kernel import commands as cmd
from piton.kernel import events as ev
from piton.kernel.apply import apply, begin
from piton.kernel.comparisons import depends_on_tree
from piton.kernel.decide import decide
from piton.kernel.views import node_view

AGENTS = {
    "model": Agent("command", ("model",)),
    "cheap": Agent("command", ("cheap",), fallback="model"),
}
CONFIG = Config("model", agents=AGENTS)
ANN = ev.Author("ann", "cli")


def play(text):
    """The scenario with the events that the kernel gives for it today."""
    player, lines, shown = Player(), text.splitlines(), []
    for at, line in enumerate(lines):
        if line.startswith("#") or not line:
            shown.append(line)
        elif line.startswith(">"):
            end = next((i for i in range(at + 1, len(lines)) if lines[i][:1] != "|"), len(lines))
            data = yaml.safe_load("\n".join(one[2:] for one in lines[at + 1 : end]))
            shown += lines[at:end] + player.do(shlex.split(line[1:]), data)
    player.assert_replay_agrees()
    return "\n".join(shown) + "\n"


class Player:
    """`> pass a output=3` calls `pass_("a", output=3)`. The runner takes a turn after each."""

    def __init__(self):
        self.now, self.events, self.files = 1000.0, [], {}

    def do(self, words, data):
        name, *rest = words
        plain = [word for word in rest if "=" not in word] + ([] if data is None else [data])
        named = {k: yaml.safe_load(v) for k, _, v in (w.partition("=") for w in rest if "=" in w)}
        before, self.notes = len(self.events), []
        try:
            (getattr(self, f"{name}_", None) or getattr(self, name))(*plain, **named)
            self._tick()
        except PitonError as error:
            self.notes.append(f"refused: {error}")
        return [line for event in self.events[before:] if (line := _describe(event))] + self.notes

    def run(self, data, only=(), **options):
        created = ev.Created("r", "", _graph(data), CONFIG, "/work", only=tuple(only), at=self.now)
        self.state, self.events = begin(created, "/run"), [created]
        self._decide(cmd.Resume(**options))
        self._decide(cmd.Tick(seen=self._compare()))

    def pass_(self, node, plan=None, *, wrote=None, cost=None, then_save=None, **fields):
        fields["plan"] = plan and _graph(plan)
        usage = cost and Usage(1, cost)
        self._end(node, Result("passed", exit_code=0, usage=usage, **fields), wrote)
        if then_save:
            self.save(then_save)

    def fail(self, node, kind="exit", message="it failed", *, code=1, wrote=None):
        self._end(node, Result("failed", Failure(kind, message), code), wrote)

    def verdict(self, node, verdict, **output):
        self.pass_(node, verdict=verdict, output={"verdict": verdict, **output})

    def end(self, node, outcome, **fields):
        self._end(node, Result(outcome, **fields), None)

    def save(self, path):
        """Someone outside the run changes a file."""
        self.files[path] = self.files.get(path, 0) + 1

    def edit(self, path):
        """The same, and then a verb has the files compared."""
        self.save(path)
        self._decide(self._compare())

    def env_file(self, digest):
        """A runner starts, and its env file holds these variables."""
        self._decide(cmd.UseEnvFile(digest))

    def sleep(self, seconds):
        self.now += float(seconds)

    def approve(self, node, reason="", **fields):
        self._decide(cmd.Answer(node, True, by=replace(ANN, reason=reason), **fields))

    def deny(self, node):
        self._decide(cmd.Answer(node, False, by=ANN))

    def resolve(self, node, done):
        self._decide(cmd.Resolve(node, done, by=ANN))

    def send(self, node, text):
        self._decide(cmd.Send(node, text, by=ANN))

    def submit(self, node):
        self._decide(cmd.Submit(node, Ref("content/answer", 1, "0"), by=ANN))

    def retry(self, *nodes):
        self._decide(cmd.Rerun(failed=not nodes, retry=nodes, by=ANN))

    def rewind(self, node, reason="", **fields):
        self._decide(cmd.Rerun(rewind=(node,), by=replace(ANN, reason=reason), **fields))

    def takeover(self, node):
        self._decide(cmd.TakeOver(node, by=ANN))

    def show(self, node):
        """What an agent would be told, and which agent it is."""
        one = self.state.nodes[node]
        facts = {
            "round": one.round,
            "tier": one.node.at_try(one.tries).tier,
            "comments": list(self.state.comments_on(one)),
            "feedback": one.feedback,
        }
        self.notes.append(", ".join(f"{k}: {v!r}" for k, v in facts.items() if v))

    def amend(self, data, person=True):
        self._decide(cmd.Rerun(required=True, graph=_graph(data), by=replace(ANN, person=person)))
        self._decide(cmd.Tick(seen=self._compare()))

    def limit(self, **limits):
        self._decide(cmd.Limit(limits, by=ANN))

    def verb(self, name, **fields):
        self._decide(getattr(cmd, name.title())(by=ANN, **fields))

    def assert_replay_agrees(self):
        replayed = begin(self.events[0], "/run")
        for event in self.events[1:]:
            apply(replayed, event)
        live, again = (
            [node_view(state, one) for one in state.nodes.values()]
            for state in (self.state, replayed)
        )
        assert live == again

    def _end(self, node, result, wrote):
        number, launch = next(
            pair for pair in self.state.launches.items() if pair[1].instance.address == node
        )
        before, started, fields = self._tree(), launch.event, {}
        if started.scope is not None and started.task == "work":
            paths = (wrote,) if wrote else ()
            if started.apart:
                fields["changes"] = Changes(
                    before,
                    f"{before}+{node}",
                    paths,
                    Ref("patch", len(wrote or ""), ""),
                    unmerged="ref",
                )
            else:
                self.files.update({path: self.files.get(path, 0) + 1 for path in paths})
                fields["changes"] = Changes(before, self._tree(), paths)
        if self.state.proves(launch.instance):
            fields["tree"] = before
        result = replace(result, **fields)
        self._decide(cmd.Tick(((number, result),)))

    def _tree(self):
        """A git tree's stand-in, from which the files can be read back."""
        return repr(self.files)

    def _compare(self):
        record = self.state.tree
        if not depends_on_tree(self.state):
            return None
        known = yaml.safe_load(record.known or self._tree())
        for tree, paths in record.written:
            held = self.files if not tree or "+" in tree else yaml.safe_load(tree)
            known |= {path: held.get(path) for path in paths}
        changed = tuple(path for path in self.files if known.get(path) != self.files[path])
        return cmd.Comparison(self._tree(), record.known, changed)

    def _decide(self, command):
        self.events += decide(self.state, command, self.now)

    def _tick(self):
        self._decide(cmd.Tick())
        while self.state.tree.wanted:
            self._decide(cmd.Tick(seen=self._compare()))


def _graph(data):
    return load_inline({"version": 2} | data, folder=Path(__file__).parents[1] / "simulation").graph


def _describe(event):
    """One line for each event that a reader needs to see."""
    match event:
        case ev.Started():
            task = "" if event.task == "work" else f" ({event.task})"
            attempt = f", attempt {event.attempt}" if event.attempt > 1 else ""
            who = event.by_hand or event.fallback
            return f"{event.node} starts{task}{attempt}" + (f", by {who}" if who else "")
        case ev.Picked():
            return f"{event.winner} wins: {event.why}"
        case ev.Overruled():
            return f"{event.node}'s {event.verdict} is overruled"
        case ev.Ready() if event.not_before:
            return f"{event.node} waits {event.not_before - event.at:g}s"
        case ev.Opened():
            return f"{event.node} opens"
        case ev.Waiting():
            actions = "".join(f" [{one.node}: {one.text}]" for one in event.request.actions)
            deadline = event.request.deadline
            left = "" if deadline is None else f" ({deadline - event.at:g}s)"
            return f"{event.node} waits for: {event.request.reason}{left}{actions}"
        case ev.Resolved():
            return f"{event.node} {'had' if event.done else 'did not have'} its effect"
        case ev.Ended():
            why = (
                event.failure.message
                if event.failure
                else event.status == "skipped" and event.cause
            )
            return f"{event.node} {event.status}" + (f" ({why.splitlines()[0]})" if why else "")
        case ev.Retired():
            return f"to run again ({event.why}): {', '.join(event.nodes)}"
        case ev.Compared() if event.outside:
            return f"changed from outside: {', '.join(event.changed)}"
        case ev.Halted():
            return f"run halts ({event.why})"
        case ev.Throttled():
            return f"{event.provider} is throttled for {event.until - event.at:g}s"
        case ev.Settled():
            return f"run is {event.state}" + (f" ({event.reason})" if event.reason else "")
    return None
