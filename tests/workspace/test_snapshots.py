"""Snapshots, checkpoints and manifests, against real git."""

import os
import subprocess

import pytest

from piton.errors import NotFound, Refused
from piton.graph.model import Graph, Workspace
from piton.workspace import files, reads, restore
from piton.workspace.git import Repo
from piton.workspace.snapshots import private_index
from piton.workspace.worktrees import Worktree

EDITS = {
    "new": ("echo x > 'src/né w.txt'", ["src/né w.txt"]),
    "deleted": ("rm src/b.txt", ["src/b.txt"]),
    "renamed": ("mv src/b.txt docs/b.txt", ["docs/b.txt", "src/b.txt"]),
    "binary": (r"printf '\0\1' > src/b.txt", ["src/b.txt"]),
    "same size": ("echo c > src/b.txt", ["src/b.txt"]),
    "same time": ("echo c > src/b.txt; touch -r src/a.txt src/b.txt", ["src/b.txt"]),
    "mode": ("chmod +x src/b.txt", ["src/b.txt"]),
    "symlink": ("ln -s /nowhere link", ["link"]),
    "folder to file": ("rm -r docs; echo x > docs", ["docs", "docs/guide.md"]),
    "folder to link": ("rm -r docs; ln -s src docs", ["docs", "docs/guide.md"]),
    "file to folder": ("cd src; rm b.txt; mkdir b.txt; : > b.txt/c", ["src/b.txt", "src/b.txt/c"]),
    "odd names": (r": > :x; : > -y; : > $(printf '\377')", ["-y", ":x", "\\xff"]),
    "nested repository": ("git init -q in; echo x > in/x", ["in/x"]),
    "hidden from git": (
        "git update-index --assume-unchanged src/b.txt; echo x > src/b.txt",
        ["src/b.txt"],
    ),
    "ignored": ("echo x > run.log", []),
    "only touched": ("touch src/b.txt", []),
}


def sh(folder, text):
    subprocess.run(text, shell=True, cwd=folder, check=True)


@pytest.mark.parametrize("edit", EDITS)
def test_every_kind_of_change_is_seen_and_can_be_undone(repo, edit):
    command, changed = EDITS[edit]
    saved = restore.checkpoint(repo.path, "before")
    sh(repo.path, command)
    assert files.changed_since(repo.path, saved) == changed
    edited = files.snapshot(repo.path)

    undo, restored, _ = restore.restore(repo.path, saved)
    assert restored == changed
    assert files.changed_since(repo.path, saved) == []
    restore.restore(repo.path, undo)
    assert files.snapshot(repo.path) == edited


@pytest.mark.parametrize("edit", EDITS)
def test_a_change_in_the_instant_after_a_checkout_is_seen(repo, tmp_path, edit):
    command, changed = EDITS[edit]
    main = Repo.find(repo.path)
    worktree = Worktree(main, tmp_path / "fresh")
    worktree.create(repo.git("rev-parse", "HEAD"), "HEAD")
    with private_index(worktree.repo) as index:
        index.seed_fresh()
        sh(worktree.path, command)
        assert list(map(main.shown, main.diff("HEAD", index.snapshot()))) == changed


def test_the_users_index_is_never_written(repo):
    repo.write("src/b.txt", "staged\n")
    repo.write("later.txt", "later\n")
    repo.git("add", "src/b.txt")
    repo.git("add", "--intent-to-add", "later.txt")
    repo.write("src/b.txt", "not staged\n")
    index = (repo.path / ".git/index").read_bytes()
    saved = restore.checkpoint(repo.path, "mine")
    repo.write("src/b.txt", "spoiled\n")
    restore.restore(repo.path, saved)
    assert repo.lines("src/b.txt") == ["not staged"]
    assert repo.git("show", f"{saved}:later.txt") == "later"
    assert (repo.path / ".git/index").read_bytes() == index


def test_an_unfinished_merge_of_the_users_is_taken_as_it_stands(repo):
    blob = repo.git("rev-parse", "HEAD:src/b.txt")
    stages = f"0 {'0' * 40}\tsrc/b.txt\n100644 {blob} 2\tsrc/b.txt\n"
    sh(repo.path, f"printf '{stages}' | git update-index --index-info; touch src/b.txt")
    assert files.snapshot(repo.path) == repo.git("rev-parse", "HEAD^{tree}")


def test_what_a_sparse_checkout_leaves_out_is_not_deleted(repo):
    repo.git("sparse-checkout", "set", "--sparse-index", "src")
    assert files.snapshot(repo.path) == repo.git("rev-parse", "HEAD^{tree}")


def test_a_nested_repository_looks_the_same_each_time(repo):
    sh(repo.path, "git init -q in; cd in; : > kept.log; : > own; echo own > .git/info/exclude")
    with private_index(Repo.find(repo.path)) as index:
        first = index.snapshot()
        assert index.snapshot() == first
        repo.touch("in/new.log")
        assert index.snapshot() == files.snapshot(repo.path) != first


def test_a_restore_spares_what_git_ignored_and_keeps_files_private(repo):
    repo.write("build.log", "precious\n")
    (repo.path / "src/b.txt").chmod(0o600)
    saved = restore.checkpoint(repo.path, "before")
    repo.write(".gitignore", "")
    repo.write("src/b.txt", "changed\n")
    assert restore.restore(repo.path, saved)[1] == [".gitignore", "src/b.txt"]
    assert repo.lines("build.log") == ["precious"]
    assert os.stat(repo.path / "src/b.txt").st_mode & 0o777 == 0o600


def test_a_restore_stays_inside_a_workspace_that_is_a_subfolder(repo):
    saved = restore.checkpoint(repo.path / "src", "before")
    sh(repo.path, "echo x > src/b.txt; echo x > docs/guide.md")
    assert files.changed_since(repo.path / "src", saved) == ["../docs/guide.md", "b.txt"]
    assert restore.restore(repo.path / "src", saved)[1] == ["b.txt"]
    assert repo.lines("docs/guide.md") == ["x"]


def test_a_restore_that_would_destroy_an_ignored_file_is_refused(repo):
    saved = restore.checkpoint(repo.path, "before")
    sh(repo.path, "cd src; rm b.txt; mkdir b.txt; echo precious > b.txt/x.log")
    with pytest.raises(Refused, match=r"src/b\.txt/x\.log"):
        restore.restore(repo.path, saved)
    with pytest.raises(NotFound, match="no snapshot"):
        restore.restore(repo.path, "HEAD")


def test_no_hook_of_the_repository_runs(repo):
    for name in ("reference-transaction", "post-index-change", "post-checkout"):
        repo.write(f".git/hooks/{name}", f"#!/bin/sh\n: > {repo.home}/ran\n").chmod(0o755)
    restore.restore(repo.path, restore.checkpoint(repo.path, "before"))
    assert not (repo.home / "ran").exists()


@pytest.mark.parametrize(
    ("link", "words"), [("docs", "does not ignore"), ("../x", "not a path inside")]
)
def test_a_link_that_cannot_work_is_refused_before_the_run(repo, link, words):
    with pytest.raises(Refused, match=words):
        files.preflight(Graph((), isolation="node", workspace=Workspace((link,))), repo.path)


def test_a_manifest_notices_changed_new_and_deleted_files(repo):
    repo.write("out/a.log", "1")
    globs = ("src/**", "out/*.log")
    before = reads.manifest(repo.path, globs)
    sh(repo.path, "touch src/a.txt; : > src/noise.log; echo x > docs/guide.md")
    assert reads.stale(repo.path, globs, before) == []
    sh(repo.path, "rm src/b.txt; : > src/c.txt; echo 2 > out/a.log")
    assert reads.stale(repo.path, globs, before) == ["out/a.log", "src/b.txt", "src/c.txt"]
