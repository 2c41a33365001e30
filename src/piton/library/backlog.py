"""The steps of the `backlog` graph. A backlog is a Markdown list of `- [ ] item` lines.

An item is marked `[x]` in the same commit as its work, so a crash cannot have it done twice.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from piton.errors import PitonError, first_few
from piton.folder import RunFolder, write_atomic
from piton.graph.expressions import as_text
from piton.journal.reader import reading
from piton.kernel.views import NodeView

OPEN, DONE, SET_ASIDE = " ", "x", "!"
# Code blocks and comments are matched only so that the items in them are passed over.
# An item's details are the lines after it that are indented further than it is.
_ITEM = re.compile(
    r"^[ \t]*(?P<fence>```+|~~~+)(?s:.*?)^[ \t]*(?P=fence)"
    r"|^[ \t]*<!--(?s:.*?)-->"
    r"|^\ufeff?(?P<indent>[ \t]*)(?:[-*+]|\d+[.)])[ \t]+\[(?P<mark>[ xX!]?)\][ \t]+"
    r"(?P<title>\S[^\r\n]*)"
    r"(?P<details>(?:(?:\r?\n)+(?P=indent)(?:  |\t)[ \t]*\S[^\r\n]*)*)",
    re.MULTILINE,
)
# These failures are the item's. Any other, such as a refused login, would fail every item alike.
_ITEMS_OWN = ("check", "scope", "output", "evidence", "timeout", "conflict")
_EVIDENCE_LINES = 8


class _Backlog(NamedTuple):
    path: Path
    text: str

    def items(self, *marks: str) -> list[re.Match[str]]:
        found = (match for match in _ITEM.finditer(self.text) if match["title"])
        return [match for match in found if (match["mark"].lower() or OPEN) in marks]

    def closed(self, title: str) -> int:
        return sum(item["title"].strip() == title for item in self.items(DONE, SET_ASIDE))


def start(file: str) -> None:
    """Refuse to begin if a commit could take in the user's own uncommitted work."""
    file = _as_git_names_it(file)
    backlog = _read(file)
    if not backlog.items(OPEN, DONE, SET_ASIDE):
        raise PitonError(f"{file} has no items. Write each on a line of its own: - [ ] Add a test")
    _git("var", "GIT_COMMITTER_IDENT")
    others = (".", f":(exclude,literal){file}", ":(exclude).piton")
    if changed := _git("status", "--short", "--", *others):
        names = first_few(line.split(maxsplit=1)[1] for line in changed.splitlines())
        raise PitonError(f"commit or stash {names} first, since each item is committed.")


def next_item(file: str) -> dict[str, Any]:
    backlog = _read(file)
    item = next(iter(backlog.items(OPEN)), None)
    title = item["title"].strip() if item else ""
    return {
        "title": title,
        "text": (title + item["details"]).replace("\r", "") if item else "",
        # Two items may have one title. This tells `record` whether it has marked this one yet.
        "closed": backlog.closed(title),
        "done": len(backlog.items(DONE)),
        "set_aside": len(backlog.items(SET_ASIDE)),
    }


def record(file: str, item: dict[str, Any], node: str) -> None:
    """Mark an item as done or set aside, and commit that with its work. Safe to repeat."""
    file, work, title = _as_git_names_it(file), _sibling(node), item["title"]
    files = work.changes.files if work.changes and work.status == "passed" else ()
    problem = _problem(work, changed=bool(files))
    backlog = _read(file)
    found = [one for one in backlog.items(OPEN) if one["title"].strip() == title]
    if found and backlog.closed(title) == item["closed"]:
        _mark(backlog, found[0], problem)
    ignored = not subprocess.call(["git", "check-ignore", "-q", "--", file])
    paths = "\0".join(dict.fromkeys(files if ignored else (*files, file)))
    if paths:
        # Unlike `git add`, this also accepts a path whose deletion has been recorded already.
        _git("update-index", "--add", "--remove", "-z", "--stdin", given=paths + "\0")
    staged = _git("diff", "--cached", "--name-only", "--no-renames", "--relative", "-z")
    if ours := set(staged.split("\0")) & set(paths.split("\0")) - {""}:
        subject = f"Set aside: {title}" if problem else title
        only = ("--pathspec-from-file=-", "--pathspec-file-nul")
        _git("--literal-pathspecs", "commit", "-qm", subject, *only, given="\0".join(ours))


def _problem(work: NodeView, *, changed: bool) -> list[str]:
    """The evidence against an item, a line at a time. Empty if it is done."""
    run = os.environ["PITON_RUN"]
    if work.failure is None:
        if changed or "NO CHANGE" in as_text(work.output):
            return []
        return [f"Set aside by run {run}: the agent changed no file."]
    if work.failure.kind not in _ITEMS_OWN:
        raise PitonError(f"this is no fault of the item, so it stays open: {work.failure.message}")
    lines = [f"Set aside by run {run}: {work.failure.message.splitlines()[0]}"]
    lines += [f"> {line}" for line in work.failure.tail.splitlines()[-_EVIDENCE_LINES:]]
    if work.changes and work.changes.unmerged:
        lines.append(f"Its last attempt: `git show {work.changes.unmerged}`")
    return lines


def _mark(backlog: _Backlog, item: re.Match[str], problem: list[str]) -> None:
    text, newline = backlog.text, "\r\n" if "\r\n" in backlog.text else "\n"
    notes = "".join(f"{newline}{item['indent']}  {line}" for line in problem)
    before, after = text[: item.start("mark")], text[item.end("mark") : item.end()]
    marked = before + (SET_ASIDE if problem else DONE) + after + notes + text[item.end() :]
    write_atomic(backlog.path, marked.encode())


def _as_git_names_it(file: str) -> str:
    """`./BACKLOG.md`, an absolute path and a link all become the file's own relative path."""
    return os.path.relpath(os.path.realpath(file))


def _read(file: str) -> _Backlog:
    try:
        return _Backlog(Path(file), Path(file).read_bytes().decode())
    except OSError as error:
        raise PitonError(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PitonError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _sibling(node: str) -> NodeView:
    """A node of the same graph, from the stored view: a replay would grow with each item."""
    folder = RunFolder(Path(os.environ["PITON_FILES"]).parent)
    prefix, slash, _ = os.environ["PITON_NODE"].rpartition("/")
    with reading(folder) as reader:
        view = reader.node(prefix + slash + node)
    assert view
    return view


def _git(*args: str, given: str = "") -> str:
    done = subprocess.run(["git", *args], input=given, capture_output=True, text=True)
    if done.returncode:
        raise PitonError(f"git failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout.rstrip("\n")
