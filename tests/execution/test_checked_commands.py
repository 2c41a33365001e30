"""A command whose checks the keeper runs must end as it would in an attempt's own process."""

import os
import sys

import pytest
from msgspec.structs import replace
from support.keeper import Bench, keepers, kill_keeper, pid_in
from support.project import alive, hold, until

from piton.errors import Unavailable

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a child runs the checks")

SERVER = f"({hold('asked')}; echo late; touch answered) &"
CASES = [
    ("echo out; echo err >&2", ("echo one; echo two >&2", "true")),
    ("echo out; echo $WITHHELD err >&2; exit 3", ("touch never",)),
    ("kill -9 $$", ("touch never",)),
    ("true", ("true", "echo $WITHHELD why; exit 127", "touch never")),
    ("true", ("kill -9 $$",)),
    ("echo out", (("no-such-program",),)),
    (("no-such-program",), ("touch never",)),
    ("echo $KEY; printf ses >&2", ("echo $KEY; exit 1 # sesame-sesame",)),
    ("""echo '["'$KEY'"]' > $PITON_OUTPUT""", ("cat $PITON_OUTPUT; echo 2 > $PITON_OUTPUT",)),
    ("echo text", ("echo 2 > $PITON_OUTPUT",)),
    ("seq 100000", ("seq 100000",)),
    (f"rm -f asked answered; echo early; {SERVER}", (f"touch asked; {hold('answered')}",)),
]


@pytest.fixture
def bench(project):
    made = Bench(project)
    made.restart(KEY="sesame-sesame", WITHHELD="1")
    yield made
    made.executor.close()


def comparable(result):
    def content(ref):
        return ref and ref.sha256

    evidence = [(fact.name, fact.exit_code, content(fact.ref)) for fact in result.evidence]
    result = replace(result, duration=0, reads=None, evidence=evidence, ref=content(result.ref))
    return replace(result, output=result.output or None)


def test_the_keeper_and_a_child_give_the_same_results(bench, project):
    for number, (body, check) in enumerate(CASES, 1):
        fields = {"check": check, "secrets": ("KEY",)}
        by_keeper = bench.run(body, number, **fields)
        by_child = bench.run(body, 100 + number, reads=("nothing",), **fields)
        assert comparable(by_keeper) == comparable(by_child)
        assert not (bench.folder.attempt(number) / "result.json").exists()
        assert (bench.folder.attempt(100 + number) / "result.json").exists()
    assert bench.folder.stderr(1).read_text() == bench.folder.stderr(101).read_text()
    assert not (project.path / "never").exists()
    stored = (at for at in bench.folder.path.rglob("*") if at.is_file() and at.name != "order.json")
    assert not [at for at in stored if b"sesame" in at.read_bytes()]


def test_output_that_is_not_json_fails_the_node(bench):
    assert bench.run("echo no > $PITON_OUTPUT", check=("true",)).failure.kind == "output"


def test_a_full_disk_delays_the_checks_and_loses_no_output(bench, project):
    bench.start(f"{hold('go')}; echo 7 > $PITON_OUTPUT", check=("touch checked",))
    kept = bench.folder.attempt(1) / "output.json"
    kept.symlink_to("/dev/full")
    project.touch("go")
    with pytest.raises(Unavailable, match="No space left"):
        bench.result()
    assert not (project.path / "checked").exists()
    bench.executor.close()
    kept.unlink()
    until(lambda: bench.on_record('"end"'))
    bench.restart()
    assert bench.attach().output == 7


def test_checks_run_with_no_runner_and_any_later_one_gets_the_result(bench, project):
    bench.start(f"{hold('go')}; echo work", check=("echo fine", "echo bad; exit 4"))
    until(lambda: bench.on_record('"pid"'))
    bench.executor.close()
    project.touch("go")
    until(lambda: bench.on_record('"end"') and not keepers(project.path))
    bench.restart()
    result = bench.attach()
    assert (result.output, result.failure.kind, result.failure.tail) == ("work", "check", "bad")
    assert [fact.exit_code for fact in result.evidence] == [0, 4]

    (bench.folder.attempt(1) / "check-1.log").write_text("")
    bench.restart()
    assert bench.attach().outcome == "lost"


@pytest.mark.parametrize("server", ["", "env -i sleep 600 & echo $! > server"])
def test_a_check_whose_keeper_died_is_ended_and_is_no_pass(bench, project, server):
    bench.start(server or "true", check=("echo $$ > check; exec env -i sleep 600",))
    pids = [pid_in(project, name) for name in ("check", *(["server"] if server else []))]
    until(lambda: bench.on_record(f'"pid":{os.getpgid(pids[0])},'))
    kill_keeper(project.path)
    assert bench.attach().outcome == "lost"
    assert not any(map(alive, pids))


def test_a_stopped_command_that_exits_with_0_is_not_checked(bench, project):
    bench.start("trap 'exit 0' TERM; sleep 600 & echo $$ > pid; wait", check=("touch never",))
    pid_in(project, "pid")
    bench.executor.stop(1)
    assert bench.result().outcome == "interrupted"
    assert not (project.path / "never").exists()
