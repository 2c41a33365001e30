import itertools

from hypothesis import given
from hypothesis import strategies as st

from piton.execution import capture
from piton.execution.environment import environment, secret_values
from piton.execution.masking import Masker
from piton.execution.order import Order
from piton.graph.config import Agent
from piton.graph.model import Node

PARENT = {
    "PATH": "/bin",
    "LC_ALL": "C",
    "SSH_AUTH_SOCK": "socket",
    "DOCKER_HOST": "host",
    "ANTHROPIC_API_KEY": "a-dummy-key",
    "PRIVATE": "private",
}


def order(node=None, **fields):
    node = node or Node("a", "run", "true")
    return Order(
        run="r", token="t", launch=1, seal="", address="a", node=node, workspace="", **fields
    )


@given(
    st.lists(st.text("ab", min_size=1, max_size=5), min_size=1, max_size=3),
    st.lists(st.text("abc", max_size=6)),
)
def test_where_chunks_are_cut_makes_no_difference(secrets, chunks):
    masker = Masker(secrets)
    streamed = b"".join([*(masker.feed(chunk.encode()) for chunk in chunks), masker.flush()])
    assert streamed.decode() == masker.text("".join(chunks))
    assert not any(secret.encode() in streamed for secret in secrets)


def test_only_the_possible_start_of_a_secret_is_held_back():
    masker = Masker(["secret"])
    assert [masker.feed(b"a line\n"), masker.feed(b"a sec")] == [b"a line\n", b"a "]
    assert masker.feed(b"ond\n") == b"second\n"


def test_overlapping_secrets_leave_nothing_of_either():
    assert Masker(["abcd", "cdef"]).text("xabcdefx") == "x***x"


def test_a_line_of_a_secret_is_masked_alone():
    assert Masker(["{\n  key-material\n}\n"]).text("} key-material") == "} ***"


def test_json_stays_json():
    assert Masker(["1234"]).value({"1234": [1234, 5, True]}) == {"***": ["***", 5, True]}


def test_a_log_is_whole_up_to_its_limit_and_says_what_it_left_out(tmp_path, monkeypatch):
    for name, size in (("LIMIT", 10), ("TAIL", 4), ("HEAD", 6)):
        monkeypatch.setattr(capture, name, size)
    cut = b"abcdef" + capture.NOTICE + b"1 bytes are left out here]\nhijk"
    for size, step in itertools.product(range(1, 12), (1, 3, 20)):
        data, log = b"abcdefghijk"[:size], capture.Log(tmp_path / "log")
        for start in range(0, size, step):
            log.write(data[start : start + step])
        log.end()
        log.close()
        assert (tmp_path / "log").read_bytes() == (data if size <= 10 else cut)


def test_a_command_gets_the_allowlist_and_its_own_variables():
    got = environment(order(env={"LC_ALL": "mine"}), PARENT)
    assert set(got) == {"PATH", "LC_ALL", "SSH_AUTH_SOCK", "DOCKER_HOST"}
    assert got["LC_ALL"] == "mine"


def test_a_star_inherits_everything_and_base_env_replaces_the_allowlist():
    assert environment(order(Node("a", "run", inherit_env=("*",))), PARENT) == PARENT
    assert set(environment(order(base_env=("P?TH",)), PARENT)) == {"PATH"}


def test_an_agent_gets_its_providers_key_masked_and_no_sockets():
    asked = order(Node("a", "agent", "hello"), agent=Agent("claude"))
    assert set(environment(asked, PARENT)) == {"PATH", "LC_ALL", "ANTHROPIC_API_KEY"}
    assert secret_values(asked, PARENT) == ["a-dummy-key"]
