"""Run a page's examples from top to bottom, in one scratch folder, as its reader would."""

import hashlib
import re
import subprocess
from collections import Counter
from difflib import SequenceMatcher

from manual import setups

STEP = re.compile(
    r"^<!-- setup: (?P<setup>\w+) -->$"
    r"|^```\w+ title=\"(?P<file>[^\"]+)\"\n(?P<content>.*?)^```"
    r"|^```console\n(?P<console>.*?)^```",
    re.M | re.S,
)
# A command goes on over lines that end in a backslash. Its output lasts until the next `$ `.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
# Ids and hashes, dates and clock times, durations, and the padding that depends on them.
VOLATILE = re.compile(
    r"\b[0-9a-f]{7,}\b|\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?(\.\d+)?|\b\d+(\.\d+)? ?(ms|s)\b"
)
RUN_ID = re.compile(r"(?<=\w-)[0-9a-f]{8}\b")
OMITTED = "..."


def refreshed(text, project):
    """The page, with the real output in place of each one that no longer matches."""
    run_ids = {}

    def steady(run_id):
        # The same ids each time, so that a rewritten example agrees with the rest of its page.
        digest = hashlib.sha256(str(len(run_ids)).encode()).hexdigest()
        return run_ids.setdefault(run_id[0], digest[:8])

    def run(example):
        command, shown = example[1], example[2].splitlines()
        lines = updated(shown, [RUN_ID.sub(steady, line) for line in output(command, project)])
        unfit = [line for line in lines if line.startswith(("```", "$ "))]
        assert not unfit, f"Leave these lines of `{command}` out with `...`: {unfit}"
        return "".join(f"{line}\n" for line in (f"$ {command}", *lines))

    def take(step):
        if step["setup"]:
            getattr(setups, step["setup"])(project)
        elif step["file"]:
            project.write(step["file"], step["content"])
        else:
            return f"```console\n{COMMAND.sub(run, step['console'])}```"
        return step[0]

    return STEP.sub(take, text)


def output(command, project):
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=project.path,
        env=project.env | {"PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    text = done.stdout.replace(str(project.home), "/home/you")
    text = text.replace(str(project.path), "/home/you/project")
    lines = [line.rstrip() for line in text.rstrip().splitlines()]
    return [*lines, f"(exit code {done.returncode})"] if done.returncode else lines


def updated(shown, real):
    """`shown` if it is still true. Order is ignored, because nodes run side by side."""
    old, new = ([masked(line) for line in lines] for lines in (shown, real))
    if OMITTED in old:
        # An exit code is never among the omitted lines.
        exits = {line for line in new[-1:] if line.startswith("(exit code")}
        if Counter(line for line in old if line != OMITTED) <= Counter(new) and exits <= set(old):
            return shown
    elif Counter(old) == Counter(new):
        return shown
    lines = []
    for _, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        omitted = old[a:b] == [OMITTED] and not "".join(new[c:d][-1:]).startswith("(exit code")
        lines += [OMITTED] if omitted else real[c:d]
    return lines


def masked(line):
    return " ".join(VOLATILE.sub("#", line).split())
