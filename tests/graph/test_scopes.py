import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from piton.graph.scopes import covers, overlap


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("src/**", "src/a/.b", "srcs/a"),
        ("src", "src/a/b", "src2"),
        ("./docs/", "docs/é x.md", "a/docs/x"),
        ("*.py", ".hidden.py", "src/a.py"),
        ("**/*.{py,md}", "a/b/c.md", "a/b/c.txt"),
        ("pages/[id]/x", "pages/[id]/x", "pages/other/x"),
    ],
)
def test_what_a_glob_covers(glob, inside, outside):
    assert (covers([glob], inside), covers([glob], outside)) == (True, False)


@pytest.mark.parametrize(
    ("a", "b", "may"),
    [
        ("src/a/**", "src/b/**", False),
        ("src/*.py", "src/*.md", False),
        ("src/{a,b}/**", "src/c", False),
        ("src", "src/a/b.py", True),
        ("**/*.py", "docs/**", True),
        ("README.md", "readme.md", True),
    ],
)
def test_overlap(a, b, may):
    assert overlap((a,), (b,)) == overlap((b,), (a,)) == may


def _paths(*segments):
    return st.lists(st.sampled_from(segments), min_size=1, max_size=3).map("/".join)


GLOBS = _paths("a", "b", "ab", "*", "**", "a*", "*b", "?", "[ab]", "{a,ab}")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(GLOBS, GLOBS)
def test_scopes_that_share_a_path_are_never_called_apart(a, b):
    names = ("a", "b", "ab")
    paths = [*names]
    for _ in range(2):
        paths = [*names, *(f"{path}/{name}" for path in paths for name in names)]
    if any(covers([a], path) and covers([b], path) for path in paths):
        assert overlap((a,), (b,))
