"""Random command sequences, through the real `skillflow` and through Piton."""

import contextlib
import io
import json
import os
import random
import re
import shlex

import click
import pytest
import skillflow.cli

from piton.compat.skill_dag.cli import skillflow as ours

SEEDS = range(int(os.environ.get("PITON_SEEDS", "8")))
NAMES = ["a", "b", "c", "d", "e f", "x/y[1]#", "é'%41", " "]
SOUND = [
    "",
    "echo out; echo err >&2; echo more",
    r"printf 'one\r\ntwo\rthree\0é'",
    'echo "$MODE $OUTER"; basename "$PWD"',
    "echo '${{ not.a.template }}'",
    "echo x >> count; wc -l < count",
    "yes | head -c 262150",
]
UNSOUND = ["echo no >&2; exit 3", "kill -9 $$", "exit 137", "test -e mended", "no-such-program"]
FLAGS = [
    *[[]] * 12,
    # Not "inf", which Skill DAG stores but then fails on.
    *(["--timeout", text] for text in ("90", "nan", "0", "-1", "soon")),
    *(["--env", text] for text in ('{"MODE": "é ${{"}', "{}", "", "null", "[]", '{"A": 1}', "{")),
    *(["--cwd", text] for text in ("sub", "missing", "")),
]


def answer(program, folder, args):
    """The exit code and both streams of one command, with the times taken out."""
    out, errors = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
    ):
        try:
            code = program(args)
        except SystemExit as stop:
            return stop.code, "", "usage"
        except click.UsageError as error:
            return error.exit_code, "", "usage"
    return (
        code or 0,
        re.sub(r'"\d{4}-[\d:T-]+\+00:00"', '"TIME"', out.getvalue()),
        errors.getvalue(),
    )


def piton(args):
    return ours.main(args, standalone_mode=False)


def look(folder, *args):
    return json.loads(answer(skillflow.cli.main, folder, list(args))[1] or "null")


def below(name, edges):
    return {name}.union(*(below(e["to_name"], edges) for e in edges if e["from_name"] == name))


def retry_is_sound(folder, meant):
    """Skill DAG retries only the first failure's descendants, which can leave others undone."""
    record, graph = look(folder, "status", "--json"), look(folder, "show")
    failed = [row["name"] for row in record["nodes"] if row["status"] != "ok"] if record else []
    if not failed:
        return True
    passed = {row["name"] for row in record["nodes"] if row["status"] == "ok"}
    undone = {node["name"] for node in graph["nodes"] if node["id"] in meant} - passed
    return undone <= below(failed[0], graph["edges"])


def command(chance, step, failing):
    def name():
        return chance.choice(NAMES) if chance.random() < 0.95 else chance.choice(["", "nobody"])

    def number():
        return str(chance.randint(0, 4))

    commands = SOUND + UNSOUND * failing
    # With more jobs and a failure, what had started by then depends on the barriers.
    jobs = chance.choice([[], ["--jobs", "0"] if chance.random() < 0.2 else []])
    jobs = jobs if failing else ["--jobs", chance.choice("123")]
    flags = chance.choice([f for f in FLAGS if failing or "missing" not in f])
    shared = {"echo x >> count; wc -l < count"} if not failing else set()
    cmd = chance.choice([text for text in commands if text not in shared])
    defining = [["add-node", name(), "--cmd", cmd, *flags], ["add-edge", name(), name()]]
    using = [
        ["run", *jobs],
        ["run", "--from", name(), *jobs],
        ["run", "--retry"],
        ["run", "--dry-run", "--retry"],
        ["remove-node", name(), *chance.choice([[], ["--force"]])],
        ["remove-edge", name(), name()],
        ["status", *chance.choice([[], ["--json"], ["--run", number(), "--json"]])],
        ["diff", number(), number()],
        *(["runs"], ["show"], ["init"], ["mend"]),
    ]
    return defining[step > 11] if 2 < step < 26 else chance.choice(defining + using)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_sequence_gives_the_same_results(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("OUTER", "inherited")
    monkeypatch.delenv("SKILLFLOW_DB", raising=False)
    theirs, mine = folders = [tmp_path / side / "work" for side in ("theirs", "mine")]
    for folder in folders:
        (folder / "sub").mkdir(parents=True)
    chance, meant = random.Random(seed), set()
    closing = [["run"], ["runs"], ["show"]]
    for args in [*(command(chance, step, seed % 4 > 0) for step in range(60)), *closing]:
        if args == ["mend"]:
            for folder in folders:
                (folder / "mended").touch()
            continue
        if args == ["run", "--retry"] and not retry_is_sound(theirs, meant):
            continue
        expected = answer(skillflow.cli.main, theirs, args)
        assert answer(piton, mine, args) == expected, args
        if args[0] == "run" and '"run"' in expected[1]:
            graph, rows = look(theirs, "show"), json.loads(expected[1])["nodes"]
            partial = {"--from", "--retry"} & set(args)
            names = below(rows[0]["name"], graph["edges"]) if partial else [*NAMES, "nobody"]
            meant = {node["id"] for node in graph["nodes"] if node["name"] in names}


def test_skill_dag_can_go_on_with_a_database_that_piton_made(tmp_path):
    for args in (["add-node", "a", "--cmd", "echo hi"], ["add-node", "b"], ["add-edge", "a", "b"]):
        assert answer(piton, tmp_path, args)[0] == 0
    assert answer(skillflow.cli.main, tmp_path, ["run"])[0] == 0
    assert answer(piton, tmp_path, ["status"])[1] == "run 1: ok\n  a: ok\n  b: ok\n"


@pytest.mark.parametrize(
    "args",
    [["--db", "no/such/folder.db", "show"], ["--db", "prose.txt", "runs"], ["show", "--db", "x"]],
)
def test_a_database_that_cannot_be_opened_is_refused_alike(tmp_path, args):
    (tmp_path / "prose.txt").write_text("These are notes, and no database. " * 9)
    expected = answer(skillflow.cli.main, tmp_path, args)
    assert expected[0] and answer(piton, tmp_path, args) == expected


def test_words_are_read_as_argparse_reads_them(tmp_path):
    lines = """--d other.db init | --db=other.db show | add-node a --cm true --t 5 --e={}
        add-node b --c x | add-node -1 | add-node '-x y' | add-node --cmd=true -- --z | add-node -q
        add-node c --cmd | add-edge -1 a | run --j 2 --d | run --j=2 | run --f -1 | run --r
        status --r 1 --j | status --run -1 | diff -1 1
        remove-node a --f | show --nothing | show"""
    for side in ("theirs", "mine"):
        (tmp_path / side).mkdir()
    for args in map(shlex.split, re.split(r"[|\n]", lines)):
        expected = answer(skillflow.cli.main, tmp_path / "theirs", args)
        assert answer(piton, tmp_path / "mine", args) == expected, args


def test_a_store_takes_the_same_ids_and_is_checked_alike(tmp_path):
    for program, folder in ((skillflow.cli.main, tmp_path / "theirs"), (piton, tmp_path / "mine")):
        folder.mkdir()
        for name, code in (("my_skill", 0), ("a--b", 0), ("é", 1), ("_x", 1), ("Big", 1)):
            assert answer(program, folder, ["new-skill", name, "--shape", "single"])[0] == code
        assert answer(program, folder, ["init-skills"])[0] == 0
        (folder / "skills/a--b/SKILL.md").write_text("---\nname: other\ndescription: d\n---\n")
        code, _, errors = answer(program, folder, ["init-skills"])
        assert code == 1 and "a--b" in errors
