"""The manual's examples are run, or at least checked against the real verbs and flags."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

import piton
from piton.cli import piton as command_line

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def test_the_first_graph_goes_as_it_is_told(project):
    page = ROOT / "docs/guide/first-graph.md"
    project.write("site.yaml", blocks(page, "yaml")[0])
    for line in "".join(blocks(page, "sh")).splitlines():
        done = subprocess.run(
            line, shell=True, cwd=project.path, env=project.env, capture_output=True, text=True
        )
        assert done.returncode == int(line.partition("# exit ")[2] or 0), (line, done)
    assert project.lines("published.txt") == ["Hello, world"]
    assert project.status()["state"] == "COMPLETE"


@pages
def test_python_examples_run(page, project):
    for code in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", code], cwd=project.path, env=project.env, check=True)


@pages
def test_whole_graphs_are_valid(page, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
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
