import os
import signal

import psutil
from support.project import hold, until
from support.prompt_files import compare_prompts
from support.scripted_agent import prompts, script

from piton.library.backlog import next_item

RUN = ("run", "backlog", "-i", "test=! grep -rq broken src", "--run-id", "r")


def begin(project, items, steps):
    script(project, work=steps)
    project.git("init", "-q", "-b", "main")
    project.git("config", "user.name", "Tester")
    project.git("config", "user.email", "tester@example.com")
    project.write("src/old", "old\n")
    project.write(".gitignore", ".piton/\n")
    (project.path / "BACKLOG.md").write_bytes(items.encode())
    project.git("add", ".")
    project.git("commit", "-qm", "Start")
    project.piton("trust")


def test_items_are_committed_or_set_aside_and_new_ones_are_picked_up(project):
    added = f"printf -- '- [ ] Added later\\r\\n' >> {project.path}/BACKLOG.md"
    items = "\ufeff- [ ] First\r\n  in detail\r\n```\r\n- [ ] No item\r\n```\r\n* [ ] Hard\r\n"
    broken = {"sh": "echo broken > src/hard"}
    last = {"sh": "echo 3 > src/three"}
    begin(project, items, [{"sh": f"git mv src/old src/one; {added}"}, broken, broken, last])
    assert project.json(*RUN)["outputs"] == {"done": 2, "set_aside": 1}
    log = project.git("log", "--format=%s").splitlines()
    assert log == ["Added later", "Set aside: Hard", "First", "Start"]
    assert project.git("status", "--short") == ""
    assert sorted(os.listdir(project.path / "src")) == ["one", "three"]
    text = (project.path / "BACKLOG.md").read_bytes().decode()
    assert text.startswith("\ufeff- [x] First\r\n") and "* [!] Hard\r\n  Set aside by run r" in text
    assert "+broken" in project.git("show", text.split("`git show ")[1].split("`")[0])
    first, *_, fresh = prompts(project, "work")
    assert "in detail" in first
    assert "Hard" not in fresh and "First" not in fresh
    compare_prompts(project, "backlog")


def test_a_kill_just_after_the_commit_does_no_item_twice(project):
    begin(project, "- [ ] Same\n- [ ] Same\n", [{"sh": "echo more >> src/old"}])
    waits = f"#!/bin/sh\ntouch {project.home}/committing\n{hold(project.home / 'go')}\n"
    hook = project.write(
        ".git/hooks/reference-transaction",
        waits.replace("\ntouch", '\n[ "$1" = committed ] && grep -q heads/main || exit 0\ntouch'),
    )
    hook.chmod(0o755)
    runner = project.start(*RUN, "-i", "file=./BACKLOG.md")
    until((project.home / "committing").exists)
    for process in [psutil.Process(runner.pid), *psutil.Process(runner.pid).children(True)]:
        if process.name() not in ("git", "sleep", "reference-trans"):
            process.send_signal(signal.SIGKILL)
    runner.wait()
    (project.home / "go").touch()
    until(lambda: not (project.path / ".git/index.lock").exists())
    project.piton("resume", "r")
    assert project.git("log", "--format=%s").splitlines() == ["Same", "Same", "Start"]
    assert project.lines("src/old") == ["old", "more", "more"]
    assert project.git("status", "--short") == ""


def test_it_stops_for_uncommitted_work_and_for_an_agent_that_cannot_run(project):
    begin(project, "- [ ] First\n", [{"exit": 1}])
    project.write("src/mine", "mine\n")
    said = project.piton(*RUN, code=1).text
    assert "commit or stash src/mine first" in said.splitlines()[-1] and "Traceback" not in said
    (project.path / "src/mine").unlink()
    assert "stays open" in project.piton("retry", code=1).text
    assert project.lines("BACKLOG.md") == ["- [ ] First"]


def test_items_under_a_plain_bullet_count_and_commented_ones_do_not(tmp_path):
    file = tmp_path / "BACKLOG.md"
    file.write_text(
        "<!--\n- [ ] Not now\n-->\n- [x] Done\n  - [ ] Part of it\n"
        "- Pages\n  ```\n  - [ ] An example\n  ```\n"
        "  - [x] Home\n  - [ ] About\n    with a photo\n  - [ ] Contact\n"
    )
    item = next_item(str(file))
    assert (item["text"], item["done"]) == ("About\n    with a photo", 2)
