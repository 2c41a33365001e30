"""The manual's examples are run, or at least checked against the real verbs and flags."""

import re
import shlex
import subprocess
import sys

import click
import pytest
from manual import PAGES, ROOT, SKILL_FIELDS, examples, regions

import piton
from piton.cli import piton as command_line

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name
)
def test_examples_print_what_the_page_shows(page, project):
    text = page.read_text()
    assert examples.refreshed(text, project) == text, "If the new output is right, run `make docs`."


def test_a_changed_line_or_exit_code_is_noticed_and_a_changed_id_is_not():
    shown = ["[run] site-3f9c01ab", "...", "[ok] build 0.1s"]
    real = ["[run] site-00c0ffee", "[node] build", "[ok] build 12ms"]
    assert examples.updated(shown, real) == shown
    assert examples.updated(shown, [*real, "(exit code 1)"])[-1] == "(exit code 1)"
    assert examples.updated(shown, [*real[:2], "[fail] build"])[-1] == "[fail] build"


@pytest.mark.parametrize("page", [*PAGES, SKILL_FIELDS], ids=lambda page: page.name)
def test_generated_tables_are_current(page):
    assert regions.refreshed(page.read_text()) == page.read_text(), "Run `make docs`."


@pages
def test_python_examples_run(page, project):
    for code in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", code], cwd=project.path, env=project.env, check=True)


@pages
def test_whole_graphs_are_valid(page, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
    for step in examples.STEP.finditer(page.read_text()):
        if step["file"]:
            project.write(step["file"], step["content"])
    for text in blocks(page, "yaml"):
        if re.search(r"^nodes:", text, re.M):
            assert piton.build(text, workspace=project.path).nodes


@pages
def test_commands_use_real_verbs_and_flags(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if not line.startswith("piton "):
            continue
        words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)[1:]
        command = command_line
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            inner = command.get_command(click.Context(command), words[0])
            if inner is None:
                break
            command, words = inner, words[1:]
        if not command.context_settings.get("ignore_unknown_options"):
            flags = {flag for one in command.params for flag in one.opts + one.secondary_opts}
            used = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
            assert used <= flags | {"--help"}, line


@pages
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / target for target in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(PAGES) - linked == {ROOT / "README.md", index}
