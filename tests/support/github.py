"""A Python project with a bug, a bare repository as its remote, and a stand-in for `gh`."""

import json
import sys

FIX = "def add(a, b):\n    return a + b\n"
NEW_TEST = "from calc import add\n\n\ndef test_sum():\n    assert add(2, 3) == 5\n"

# Like the real one, it opens no pull request for a branch that has not been pushed.
_GH = """
import argparse, json, pathlib, subprocess

parser = argparse.ArgumentParser()
parser.add_argument("words", nargs="+")
parser.add_argument("--fill", action="store_true")
for flag in ("--head", "--base", "--title", "--body-file", "--json", "--jq"):
    parser.add_argument(flag)
given = parser.parse_args()
opened, url = pathlib.Path.home() / "pull-request.json", "https://example.com/pull/1"
git = lambda *words: subprocess.check_output(["git", *words], text=True).strip()

if given.words[:2] == ["issue", "view"]:
    print(f"Issue {given.words[2]}: add(2, 3) gives -1")
elif given.words == ["pr", "list"]:
    print(url if opened.exists() else "")
elif given.words == ["pr", "create"] and not opened.exists():
    head = given.head or git("branch", "--show-current")
    if not git("ls-remote", "origin", f"refs/heads/{head}"):
        raise SystemExit("you must first push the current branch to a remote")
    title = git("log", "-1", "--format=%s") if given.fill else given.title
    body = "" if given.fill else pathlib.Path(given.body_file).read_text()
    opened.write_text(json.dumps({"head": head, "base": given.base, "title": title, "body": body}))
    print(url)
else:
    raise SystemExit(f"gh cannot do that: {given.words}")
"""


def hosted_project(project):
    project.write("src/calc.py", "def add(a, b):\n    return a - b\n")
    project.write(
        "tests/test_zero.py",
        "from calc import add\n\n\ndef test_zero():\n    assert add(1, 0) == 1\n",
    )
    project.write("pytest.ini", "[pytest]\npythonpath = src\n")
    project.write(".gitignore", "__pycache__\n.piton\n")
    project.git("init", "-qb", "main")
    project.git("config", "user.name", "Tester")
    project.git("config", "user.email", "tester@example.com")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")
    project.git("init", "-q", "--bare", str(project.home / "remote.git"))
    project.git("remote", "add", "origin", str(project.home / "remote.git"))
    project.git("push", "-qu", "origin", "main")
    gh = project.home / "bin/gh"
    gh.parent.mkdir()
    gh.write_text(f"#!{sys.executable}{_GH}")
    gh.chmod(0o755)
    project.env["PATH"] = f"{gh.parent}:{project.env['PATH']}"


def on_remote(project, *args):
    return project.git("-C", str(project.home / "remote.git"), *args)


def pull_request(project):
    opened = project.home / "pull-request.json"
    return json.loads(opened.read_text()) if opened.exists() else None
