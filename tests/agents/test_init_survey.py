"""`piton init` writes graphs that fit the project: its tests, and what a worktree of it needs."""

import json

import pytest

from piton.control.setup.detect_project import Survey

AGENT = 'agent = "a"\n[agents.a]\nbackend = "command"\ncommand = ["/bin/sh", "agent.sh"]\n'
MONOREPO = {
    ".gitignore": "node_modules/\ndist\n",
    "package.json": json.dumps({"workspaces": ["p/*"], "scripts": {"build": "x", "test": "y"}}),
    "p/a/package.json": '\ufeff{"main": "./dist/a.cjs"}',
    "p/a/tests/a.test.js": "",
    "p/a/src/b.spec.ts": "",
    "tests/all.js": "",
    "node_modules/other/test/it.js": "",
}
CRATE = {"Cargo.toml": "", ".gitignore": "/target\nCargo.lock"}
LIBRARY = {
    ".gitignore": "_version.py\n",
    "pytest.ini": "",
    "venv/.gitignore": "*",
    "venv/pyvenv.cfg": "",
    "venv/bin/pytest": "",
    "src/app/_version.py": "",
    "tests/test_app.py": "",
}


def survey(project, files):
    project.git("init", "-q")
    for name, text in files.items():
        project.write(name, text)
    return Survey(project.path)


@pytest.mark.parametrize(
    ("files", "checks", "tests", "link", "setup"),
    [
        (
            MONOREPO,
            ["npm run build", "npm run test"],
            ["**/tests/**", "**/*.spec.{js,jsx,mjs,cjs,ts,tsx,mts,cts}"],
            ("node_modules",),
            None,
        ),
        (LIBRARY, ["venv/bin/pytest -q"], ["tests/**"], ("venv", "src/app/_version.py"), None),
        (CRATE, ["cargo test"], [], ("target", "Cargo.lock"), None),
        ({"go.mod": "", "a/a_test.go": ""}, ["go test ./..."], ["**/*_test.go"], (), None),
        ({"package.json": "{}", ".pnp.cjs": ""}, [], [], (), "yarn install --immutable"),
        # A path that git does not ignore would be refused in `link`.
        ({"package.json": "{}", "node_modules/a.js": ""}, [], [], (), None),
    ],
)
def test_what_is_found_in_each_kind_of_project(project, files, checks, tests, link, setup):
    found = survey(project, files)
    assert (list(found.checks().values()), found.tests()) == (checks, tests)
    assert (found.worktree_needs().link, found.worktree_needs().setup) == (link, setup)


def test_dependencies_that_are_kept_behind_a_symlink_are_found(project):
    (project.path / "node_modules").symlink_to(project.home)
    found = survey(project, {"package.json": "{}", ".gitignore": "node_modules"})
    assert found.worktree_needs().link == ("node_modules",)


def test_the_graphs_are_valid_and_hold_what_was_found(project):
    survey(project, MONOREPO | {".piton/config.toml": AGENT})
    written = project.json("init")["written"]
    assert len(written) == 3
    for name in written:
        assert "warning" not in project.piton("validate", name).text
        assert "version: 2" in project.lines(name)
    assert "  test: {needs: [build], run: npm run test}" in project.lines(written[0])
    for name in written[1:]:
        assert '  link: ["node_modules"]' in project.lines(name)
        assert any(line.startswith('tests: ["**/tests/**"') for line in project.lines(name))
    assert "fails_before: true" in (project.path / ".piton/graphs/fix.yaml").read_text()
