"""Tell test files and the test runner's config from other files, and see when one is weakened."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

from piton.graph.scopes import covers
from piton.workspace.git import Change, Entry, Repo

# What counts as a test in a graph that has no `tests`.
USUAL_TESTS = (
    "**/{test,tests,spec,__tests__,__snapshots__,testdata}/**",
    "**/{test_*.py,tests.py,*_test.*,*_spec.*,*.test.*,*.spec.*,*.bats}",
    "**/*{Test,Tests}.{java,kt,scala,cs,php,swift}",
)
_RUNNER_CONFIG = (
    "**/{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,noxfile.py}",
    "**/{sitecustomize.py,usercustomize.py,.rspec,phpunit.xml*,.mocharc*,karma.conf.*}",
    "**/{jest,vitest,playwright,cypress,ava}.{config,setup,workspace}.*",
    "**/.config/nextest.toml",
    "**/{check,test,tests,runtests,run-tests,run_tests}.sh",
)
_SKIP = re.compile(
    rb"mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip)|unittest\.(skip|expectedFailure)"
    rb"|@skip|[sS]kipTest\b|\b(it|test|describe)\.(skip|only|todo|failing)\b"
    rb"|\b(xit|xtest|xdescribe)\b|\bt\.Skip|#\[ignore|@Disabled|@Ignore"
)


def configures_runner(repo: Repo, path: str, change: Change) -> bool:
    """Whether a change alters how tests are run. In package.json a new dependency does not."""
    read = _RUNNER_PART.get(path.rpartition("/")[2])
    if read is None:
        return covers(_RUNNER_CONFIG, path)
    try:
        old, new = (read(_content(repo, entry).decode("utf-8-sig")) for entry in change)
    except (ValueError, AttributeError, configparser.Error):
        return True
    return bool(old != new)


def is_weakened(repo: Repo, change: Change) -> bool:
    """Whether a test file was deleted, lost or changed a line, or gained a mark such as `skip`."""
    if change.old is None or change.new is None:
        return change.new is None
    old, new = (_content(repo, entry) for entry in change)
    # Each search goes on where the last one ended, so the old lines must come in their order.
    lines = (line.strip() for line in new.splitlines())
    kept = all(line in lines for line in map(bytes.strip, old.splitlines()) if line)
    return not kept or len(_SKIP.findall(new)) > len(_SKIP.findall(old))


def _content(repo: Repo, entry: Entry | None) -> bytes:
    return repo.run("cat-file", "blob", entry.blob) if entry else b""


def _in_pyproject(text: str) -> Any:
    return tomllib.loads(text).get("tool", {}).get("pytest")


def _in_setup_cfg(text: str) -> Any:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    return parser.has_section("tool:pytest") and parser.items("tool:pytest")


def _in_package_json(text: str) -> Any:
    package = json.loads(text or "{}")
    scripts = {name: run for name, run in package.get("scripts", {}).items() if "test" in name}
    return scripts, [package.get(runner) for runner in ("jest", "mocha", "ava")]


def _in_makefile(text: str) -> Any:
    """Each rule with `test` or `check` in its target's name, and its indented recipe."""
    return re.findall(r"^(?=[^\s:=#]*(?:test|check))\w.*(?:\n[ \t].*)*", text, re.MULTILINE)


# Files that hold much else -> how to read the part that configures the test runner.
_RUNNER_PART: dict[str, Callable[[str], Any]] = {
    "pyproject.toml": _in_pyproject,
    "setup.cfg": _in_setup_cfg,
    "package.json": _in_package_json,
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile"), _in_makefile),
}
