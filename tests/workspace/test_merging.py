"""A merge arrives whole and once, or not at all."""

import itertools
import os
import subprocess

import pytest

from piton.errors import Refused
from piton.workspace import files, merging, restore, writing
from piton.workspace.git import Repo
from piton.workspace.refs import RunRefs

WORK = RunRefs("r", "t").work("n", 1)


def sh(repo, text):
    subprocess.run(text, shell=True, cwd=repo.path, check=True)


def prepare(repo, theirs, ours=""):
    """Keep what `theirs` does under a ref, undo it, and do `ours` in the folder."""
    git = Repo.find(repo.path)
    base = restore.checkpoint(repo.path, "base")
    sh(repo, theirs)
    git.set_refs({WORK: git.commit(files.snapshot(repo.path), base, "work")})
    restore.restore(repo.path, base)
    sh(repo, ours)
    return git


def test_edits_to_different_lines_of_one_file_are_combined(repo):
    git = prepare(
        repo, "sed -i s/one/1/ src/a.txt", "sed -i s/six/6/ src/a.txt; chmod +x src/a.txt"
    )
    assert merging.merge(git, WORK) == merging.merge(git, WORK) == ["src/a.txt"]
    assert repo.lines("src/a.txt") == ["1", "two", "three", "four", "five", "6"]
    assert os.access(repo.path / "src/a.txt", os.X_OK)


def test_line_endings_are_as_the_repository_wants_them(repo):
    repo.write(".gitattributes", "*.bat text eol=crlf\n")
    merging.merge(prepare(repo, r"printf 'a\r\nb\r\n' > x.bat"), WORK)
    assert (repo.path / "x.bat").read_bytes() == b"a\r\nb\r\n"


@pytest.mark.parametrize(
    ("theirs", "ours", "path"),
    [
        ("echo 1 > src/b.txt", "echo 2 > src/b.txt", "src/b.txt"),
        ("rm src/b.txt", "echo 2 > src/b.txt", "src/b.txt"),
        ("echo 1 > src/b.txt", "rm src/b.txt", "src/b.txt"),
        (r"printf '\0a' > src/b.txt", r"printf '\0b' > src/b.txt", "src/b.txt"),
        ("echo 1 > new", "echo 2 > new; echo new >> .gitignore", "new"),
        ("mkdir new; echo 1 > new/x", "echo 2 > new", "new"),
        ("mkdir new; echo 1 > new/x", "ln -s docs new", "new"),
        ("echo 1 > new", "mkdir new; echo 2 > new/x.log", "new/x.log"),
    ],
)
def test_a_conflict_names_its_files_and_changes_nothing(repo, theirs, ours, path):
    git = prepare(repo, f"{theirs}; echo more > docs/guide.md", ours)
    before = files.snapshot(repo.path)
    with pytest.raises(merging.Conflict) as conflict:
        merging.merge(git, WORK)
    assert conflict.value.paths == [path]
    assert files.snapshot(repo.path) == before


def test_a_finished_merge_is_not_applied_again(repo):
    git = prepare(repo, "echo 1 > src/b.txt")
    merging.merge(git, WORK)
    repo.write("src/b.txt", "b\n")
    merging.merge(git, WORK)
    assert repo.lines("src/b.txt") == ["b"]


def meanwhile(monkeypatch, action):
    """Do something once, when the first file has been moved into place."""
    move = writing._move

    def move_and_act(staged, target):
        move(staged, target)
        monkeypatch.setattr(writing, "_move", move)
        action()

    monkeypatch.setattr(writing, "_move", move_and_act)


SWEEPING = "rm -r docs; : > docs; sed -i s/one/1/ src/a.txt; echo 1 > src/b.txt; echo 1 > src/new"


@pytest.mark.parametrize("path", ["src/b.txt", "src/new"])
def test_a_save_during_a_merge_that_conflicts_undoes_the_merge(repo, monkeypatch, path):
    git = prepare(repo, SWEEPING)
    meanwhile(monkeypatch, lambda: repo.write(path, "mine\n"))
    with pytest.raises(merging.Conflict) as conflict:
        merging.merge(git, WORK)
    assert (conflict.value.paths, conflict.value.begun) == ([path], False)
    assert repo.lines(path) == ["mine"]
    assert repo.git("status", "--short").split()[1:] == [path]


def test_a_write_through_a_file_that_was_open_during_a_merge_is_combined(repo, monkeypatch):
    git = prepare(repo, "sed -i s/one/1/ src/a.txt; echo 1 > src/b.txt")
    with (repo.path / "src/a.txt").open("ab", buffering=0) as file:
        meanwhile(monkeypatch, lambda: file.write(b"seven\n"))
        assert merging.merge(git, WORK) == ["src/a.txt"]
    assert repo.lines("src/a.txt") == ["1", "two", "three", "four", "five", "six", "seven"]


def test_a_save_during_a_restore_refuses_it(repo, monkeypatch):
    start = restore.checkpoint(repo.path, "start")
    sh(repo, SWEEPING)
    meanwhile(monkeypatch, lambda: repo.write("src/b.txt", "mine\n"))
    with pytest.raises(Refused, match=r"src/b\.txt changed"):
        restore.restore(repo.path, start)
    assert repo.lines("src/b.txt") + repo.lines("src/new") == ["mine", "1"]
    assert (repo.path / "docs").is_file()


def test_a_script_stays_executable_where_git_ignores_that_bit(repo):
    repo.git("config", "core.fileMode", "false")
    merging.merge(prepare(repo, "echo 1 > src/b.txt", "chmod 750 src/b.txt"), WORK)
    assert (repo.path / "src/b.txt").stat().st_mode & 0o777 == 0o750


def merge_and_die(git, step):
    """Merge in a process that dies before its nth effect. False if it lived to the end."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, 9)
        return code == 9
    count = itertools.count()

    def mortal(function):
        return lambda *a, **k: os._exit(9) if next(count) == step else function(*a, **k)

    try:
        Repo.set_refs = mortal(Repo.set_refs)
        writing._move, writing._delete = mortal(writing._move), mortal(writing._delete)
        merging.merge(git, WORK)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.parametrize("ours", ["", "sed -i s/six/6/ src/a.txt"])
def test_a_merge_that_is_killed_at_any_step_ends_as_an_unbroken_one(repo, ours):
    theirs = (
        "sed -i 1izero src/a.txt; rm -r docs src/b.txt; : > docs; mkdir src/b.txt; : > src/b.txt/c"
    )
    git = prepare(repo, theirs, ours)
    start = restore.checkpoint(repo.path, "start")
    merging.merge(git, WORK)
    unbroken = files.snapshot(repo.path)
    for step in itertools.count():
        git.delete_refs(ref for ref in git.refs("refs/piton/runs") if ref != WORK)
        restore.restore(repo.path, start)
        died = merge_and_die(git, step)
        merging.merge(git, WORK)
        assert files.snapshot(repo.path) == unbroken
        assert not (repo.path / ".piton-staging").exists()
        if not died:
            break
    assert step == 7


def test_after_a_conflict_is_settled_by_hand_the_rest_is_merged(repo):
    git = prepare(repo, "echo 1 > src/b.txt; echo more > docs/guide.md", "echo 2 > src/b.txt")
    merging.merge(git, WORK, settled=["src/b.txt"])
    assert repo.lines("src/b.txt") + repo.lines("docs/guide.md") == ["2", "more"]
