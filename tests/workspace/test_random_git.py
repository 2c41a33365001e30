"""Nodes make random edits and run random git commands while the user works in their checkout.

Whoever writes a file adds a line that nobody else has, so each line can be traced afterwards.
PITON_SEEDS=100 runs more seeds.
"""

import json
import os
import random
import re
import subprocess

import pytest
from support.project import hold, until

SEEDS = range(int(os.environ.get("PITON_SEEDS", "4")))
FILES = ("a.txt", "b.txt", "new.txt", "deep/c.txt")
# Node -> the folder that it writes, and its needs. `broken` always fails its check.
NODES = {
    "left": ("src/left", []),
    "right": ("src/right", []),
    "broken": ("src/left", ["left"]),
    "last": ("src/right", ["broken", "right"]),
}
# These leave the node's files alone.
HARMLESS_GIT = (
    "git add -A; git commit -qm mine",
    "git commit -qa --amend -m amended",
    "git checkout -qb topic",
    "git checkout -q --detach",
    "git branch -D other",
    "git branch -f main HEAD",
    "git tag -f v1",
    "git stash pop",
    "git stash clear",
    "git config user.name Other",
    "git reset -q --soft HEAD~",
    "git gc -q --prune=now",
)
# These replace files. None of that is the node's work.
SWITCHING_GIT = (
    "git stash -uq",
    "git checkout -qfb fix main",
    "git checkout -qf other",
    "git reset -q --hard HEAD~",
    "git reset -q --hard main",
    "git reset -q main; git checkout -q .; git clean -fdxq",
    "git checkout -q .; git clean -fdxq",
    "git rebase -q --onto other HEAD",
    "git checkout -qf main; git checkout -qf -",
)
# These are edits that may take the user's lines away on purpose.
OVERWRITES = ("echo {line} > {file}", "rm -f {file}", "git checkout -q main -- {file}")
EDITS = (
    "echo {line} >> {file}",
    "echo {line} > {file}.{line}; chmod +x {file}.{line}",
    "ln -sf {line} {file}.link",
)


def files_in(folder):
    """Path -> what git would store, for everything under src/."""
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else (path.read_text(), os.access(path, os.X_OK))
        )
        for path in (folder / "src").rglob("*")
        if path.is_symlink() or path.is_file()
    }


class User:
    """Edits, commits, stashes and switches branch, and never throws a line away."""

    def __init__(self, repo, rng):
        self.repo, self.rng, self.lines = repo, rng, set()
        self.git_state = self.read_git_state()

    def read_git_state(self):
        refs = self.repo.git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        files = (self.repo.path / ".git" / name for name in ("config", "HEAD", "index"))
        own = [ref for ref in refs if "/piton/" not in ref]
        return own, self.repo.git("stash", "list"), [file.read_bytes() for file in files]

    def save(self):
        self.lines.add(line := f"user-{len(self.lines)}")
        folder = self.rng.choice(["left", "right"])
        path = self.repo.path / "src" / folder / self.rng.choice(FILES)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"{line}\n")

    def work(self):
        assert self.read_git_state() == self.git_state, "the run changed the user's git state"
        for _ in range(self.rng.randint(0, 2)):
            command = self.rng.choice(
                [
                    "",
                    "",
                    "",
                    "stash -u",
                    "stash apply",
                    "commit -am Mine",
                    "switch other",
                    "switch -",
                ]
            )
            if command:  # Git may refuse it, as it would for a real user.
                argv, repo = ["git", *command.split()], self.repo
                subprocess.run(argv, cwd=repo.path, env=repo.env, capture_output=True)
            else:
                self.save()
        self.git_state = self.read_git_state()


def node_script(rng, name, folder, *, overwrites):
    """Shell text for a node. Its last edit is the line `node-NAME`, which has to arrive."""
    steps = []
    for number in range(rng.randint(2, 5)):
        kind = rng.choice([HARMLESS_GIT, SWITCHING_GIT, EDITS, OVERWRITES if overwrites else EDITS])
        file = f"{folder}/{rng.choice(FILES)}"
        steps.append(rng.choice(kind).format(line=f"{name}-{number}", file=file))
    steps += [f"echo node-{name} >> {folder}/{name}.txt", rng.choice(HARMLESS_GIT)]
    steps = [f"mkdir -p {folder}/deep; {step}" for step in steps]
    steps.insert(rng.randint(0, len(steps)), pause(name))
    # With `isolation: run` a switch fails the attempt, so later attempts only edit.
    return "\n".join(
        [
            f"if [ -e ~/go-{name} ]; then mkdir -p {folder}",
            f"echo node-{name} >> {folder}/{name}.txt; else",
            *steps,
            f"fi; : > ~/at-{name}-end",
        ]
    )


def pause(name):
    """Shell text that lets the user work, the first time that it runs."""
    return f": > ~/at-{name}; {hold(f'~/go-{name}')}"


def drive(repo, user, *args):
    """Run a verb, and have the user work at each pause and as each node ends."""
    runner = repo.start(*args)
    while True:
        until(lambda: runner.poll() is not None or any(repo.home.glob("at-*")), timeout=300)
        if runner.poll() is not None:
            return runner.returncode, runner.stdout.read()
        for marker in sorted(repo.home.glob("at-*")):
            marker.unlink()
            go = repo.home / marker.name.replace("at-", "go-")
            if not go.exists():
                # Nothing waits for this save, so it races with the node's merge.
                user.save() if go.name.endswith("-end") else user.work()
                go.touch()


def lines_in(repo, *commits):
    return set(repo.git("grep", "-h", "", "main", *commits, "--", "src").split("\n"))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_user_loses_nothing_and_gets_the_checked_files(repo, seed):
    rng = random.Random(seed)
    isolation, overwrites = "run" if seed % 4 == 3 else "node", seed % 4 in (1, 3)
    repo.git("config", "user.name", "Tester")
    repo.git("config", "user.email", "tester@example.com")
    for branch, file in (("other", "left/a.txt"), ("main", "right/a.txt")):
        repo.git("switch", "-qC", branch)
        repo.write(f"src/{file}", "one\ntwo\n")
        repo.git("add", ".")
        repo.git("commit", "-qm", f"Add {file}")
    user = User(repo, rng)
    for _ in range(4):
        user.save()
    at_start = files_in(repo.path)

    nodes = {
        name: {
            "needs": needs,
            "run": node_script(rng, name, folder, overwrites=overwrites),
            "writes": ["src/**" if isolation == "run" else f"{folder}/**"],
            "attempts": 2,
        }
        for name, (folder, needs) in NODES.items()
    }
    nodes["broken"] |= {"check": "false", "optional": True, "attempts": 1}
    record = "rm -rf ~/checked; mkdir ~/checked; cp -RPp src ~/checked"
    nodes["test"] = {"needs": ["last"], "run": f"{record}; {pause('test')}"}
    repo.graph(json.dumps({"isolation": isolation, "verify": "test", "nodes": nodes}))

    code, said = drive(repo, user, "run", "graph.yaml", "--run-id", "r")
    for _ in range(5):
        if code == 4:
            node = next(at for at, status in repo.statuses().items() if status == "waiting")
            code, said = drive(repo, user, "resolve", "r", node, "--redo", "--resume")
    assert code == 0, said
    assert user.read_git_state() == user.git_state

    checked, folder = files_in(repo.home / "checked"), files_in(repo.path)
    notes = " ".join(note["text"] for note in repo.json("report")["uncertainty"])
    stashes = repo.git("stash", "list", "--format=%H").split()
    commits = repo.git("rev-list", "main", "other", *stashes).split()
    kept = {line for file in folder.values() for line in file[0].split("\n")}
    kept |= lines_in(repo, *commits)
    # Only an edit may take a line away. The report then says where it is.
    named = lines_in(repo, *re.findall(r"`([0-9a-f]{12}):", notes)) if overwrites else set()
    assert not user.lines - kept - named
    if isolation == "node":
        # A file that first appears during a proof looks like its log, and does not repeat it.
        assert {path: folder.get(path) for path in checked} == checked
        assert all(folder[path][0].startswith("user-") for path in folder.keys() - checked)
        assert {line for line in kept if "node-" in line or "broken" in line} == {
            *("node-left", "node-right", "node-last")
        }
    else:
        assert not any("node-" in line for line in kept)
        repo.git("clone", "-q", "--branch", "piton/r", ".", str(repo.home / "branch"))
        branch = files_in(repo.home / "branch")
        assert {"node-left", "node-right", "node-last"} <= lines_in(repo, "piton/r")
        # The branch lacks only what the user had not committed, and the report names that.
        for path in {*branch, *checked}:
            if branch.get(path) != checked.get(path):
                assert checked.get(path) == at_start.get(path) and f"`{path}`" in notes
