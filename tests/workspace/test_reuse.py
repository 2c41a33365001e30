"""A worktree takes the untouched files of the last one, and nothing else of it."""

import sys

import pytest
from support.project import hold

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there are files reused")

# The inode and the time of birth tell a file that was moved from a new one.
BORN = "stat -c '%i %w' docs/guide.md"


def test_nothing_of_a_failed_attempt_is_in_the_next_worktree(repo):
    for name in ("same_size", "mode", "linked", "gone", "folder/kept", "moved/away"):
        repo.write(f"src/{name}", "old\n")
    repo.write(
        "spoil.sh",
        f"""
        {BORN} > $OUT/first
        cd src
        cp -p same_size $OUT/times; echo new > same_size; touch -r $OUT/times same_size
        chmod 600 mode; ln linked $OUT/linked; rm gone; chmod 700 folder
        mv moved $OUT/moved; ln -s $OUT/moved moved
        mkdir empty; touch stray ignored.log; git config spoilt.by first; git add -A
        """,
    )
    listing = "find . -path ./.git -prune -o -printf '%p %y %m %n\\n' | sort; git config spoilt.by"
    repo.write("list.sh", f"{listing}; git status -s; git diff-files; cat src/*/* src/[a-z]* 2>&1")
    out = repo.home / "out"
    out.mkdir()
    repo.graph(f"""
        isolation: node
        env: {{OUT: "{out}"}}
        nodes:
          a:
            run: |
              sh list.sh > $OUT/list$PITON_ATTEMPT
              if [ $PITON_ATTEMPT = 1 ]; then sh spoil.sh; exit 1; fi
              {BORN} > $OUT/second
            writes: [src/**]
            attempts: 2
    """)
    repo.run()
    assert (out / "list2").read_text() == (out / "list1").read_text()
    assert (out / "second").read_text() == (out / "first").read_text()
    assert (out / "moved/away").read_text() == "old\n"


def test_new_attributes_apply_to_files_that_did_not_change(repo):
    repo.graph("""
        isolation: node
        nodes:
          a: {run: echo '*.md eol=crlf' > .gitattributes, writes: [.gitattributes]}
          b: {needs: [a], run: test $(wc -c < docs/guide.md) = 7, writes: [src/**]}
    """)
    repo.run()


def test_a_process_that_was_left_running_cannot_write_to_the_next_worktree(repo):
    go, done = repo.home / "go", repo.home / "done"
    repo.write("late.sh", f"exec 3>> src/b.txt; ({hold(go)}; echo late >&3; touch {done}) &")
    repo.write("wait.sh", f"touch {go}; {hold(done)}; ! grep late src/b.txt")
    repo.graph("""
        isolation: node
        nodes:
          a: {run: sh late.sh > /dev/null 2>&1, writes: [src/**]}
          b: {needs: [a], run: sh wait.sh, writes: [src/**]}
    """)
    repo.run()
    assert repo.lines("src/b.txt") == ["b"]
