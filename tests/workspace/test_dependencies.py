"""A check in a worktree runs the worktree's code, and an install there leaves the user's alone."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from support.project import need

from piton.workspace import dependencies
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import Repo

TOOLS = Path(__file__).parents[2] / ".tools"
# Manager -> the folder of its program, and its commands to install and to install afresh.
MANAGERS = {
    "npm": (None, "npm install", "npm ci"),
    "pnpm": ("node", "pnpm install --no-frozen-lockfile", "pnpm install --force"),
    "yarn": ("node", "yarn install --offline", "yarn install --offline --force"),
    "yarn4": ("yarn4", "yarn install", "yarn install --immutable"),
}
OFFLINE = {
    "npm_config_offline": "true",
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
    "YARN_ENABLE_NETWORK": "0",
    "YARN_ENABLE_TELEMETRY": "0",
}
PYTHON = Path(sys.base_prefix, "bin/python3")
SITE = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


def contents(folder):
    """Every file's bytes and mode, and every link's target."""
    return {
        path: (path.lstat().st_mode, path.readlink() if path.is_symlink() else path.read_bytes())
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def manifest(repo, folder, name, **more):
    repo.write(f"{folder}/package.json", json.dumps({"name": name, "version": "1.0.0", **more}))


def tarball(repo, name, version, code, **more):
    """A third party's package, as the name of an archive in the repository."""
    folder = repo.home / f"{name}-{version}"
    manifest(repo, folder, name, version=version, **more)
    repo.write(folder / "index.js", code)
    with tarfile.open(repo.path / f"{folder.name}.tgz", "w:gz") as archive:
        archive.add(folder, "package")
    return f"{folder.name}.tgz"


def install(repo, manager):
    folder, command, _ = MANAGERS[manager]
    node = need(shutil.which("node"), "node")
    programs = TOOLS / folder / "node_modules/.bin" if folder else Path(node).parent
    need(shutil.which(command.split()[0], path=programs), manager)
    repo.env |= OFFLINE | {"PATH": f"{programs}:{Path(node).parent}:{repo.env['PATH']}"}
    repo.write(".gitignore", "/graph.yaml\n/.piton/\nnode_modules/\n.yarn/\n")
    repo.write(".yarnrc.yml", "nodeLinker: node-modules\n")
    subprocess.run(command.split(), cwd=repo.path, env=repo.env, check=True)


@pytest.fixture
def worktree(repo, tmp_path):
    """Call it for a clone of the repository's files as they stand."""

    def make():
        repo.git("add", ".")
        repo.git("commit", "-qm", "More", "--allow-empty")
        repo.git("clone", "-q", ".", str(tmp_path / "far away/worktree"))
        return tmp_path / "far away/worktree"

    return make


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_javascript_workspace_is_tested_and_installed_in_the_worktree(repo, manager):
    local = "workspace:*" if manager in ("pnpm", "yarn4") else "1.0.0"
    old, new = (tarball(repo, "dep", f"{n}.0.0", f"module.exports = {n}") for n in (1, 2))
    # A third party's package that loads one of the workspace's, as a test runner loads a plugin.
    host = tarball(repo, "host", "1.0.0", "module.exports = require('@my/lib')")
    wanted = {"dep": f"file:{old}", "host": f"file:{host}", "@my/lib": local}
    manifest(repo, ".", "root", private=True, workspaces=["packages/*"], dependencies=wanted)
    repo.write("pnpm-workspace.yaml", "packages: [packages/*]\n")
    manifest(repo, "packages/lib", "@my/lib", bin={"say": "say.js"})
    repo.write("packages/lib/index.js", "module.exports = 'old'\n")
    repo.write("packages/lib/say.js", "#!/usr/bin/env node\nconsole.log(require('.'))").chmod(0o755)
    manifest(
        repo, "packages/app", "app", dependencies={"dep": f"file:../../{new}", "@my/lib": local}
    )
    repo.write("packages/app/index.js", "console.log(...['@my/lib', 'host', 'dep'].map(require))")
    install(repo, manager)
    assert (repo.path / "packages/app/node_modules/dep").exists()
    repo.git("add", ".")
    repo.git("commit", "-qm", "A workspace")
    installed = [repo.path / "node_modules", repo.path / "packages/app/node_modules"]
    before = list(map(contents, installed))

    _, again, afresh = MANAGERS[manager]
    repo.graph(f"""
        isolation: node
        workspace: {{link: [node_modules]}}
        inherit_env: {json.dumps(list(OFFLINE))}
        nodes:
          edit:
            run: |
              set -ex
              echo "module.exports = 'new'" > packages/lib/index.js
              test "$(node packages/app) $(node_modules/.bin/say)" = "new new 2 new"
              if grep -rF {repo.path}/node_modules node_modules/.bin; then exit 1; fi
              echo "// patched" >> node_modules/host/index.js
              {again}
              {afresh}
            writes: [packages/**]
            check: test "$(node packages/app)" = "new new 2"
    """)
    repo.run()
    assert list(map(contents, installed)) == before
    assert repo.git("status", "--short") == "M packages/lib/index.js"


def test_links_in_node_modules_lead_to_the_worktree_or_to_where_they_led(repo, worktree):
    repo.write(".gitignore", "node_modules\n")
    repo.write("node_modules/.cache/built.js", "stale")
    repo.write("node_modules/dep/node_modules/.cache/built.js", "stale")
    repo.write(repo.home / "other/index.js", "")
    (repo.home / "global").symlink_to(repo.path / "docs")
    links = {"absolute": repo.path / "src", "far": "../../home/other", "back": "../../home/global"}
    for name, goal in (links | {"loop": "loop"}).items():
        (repo.path / "node_modules" / name).symlink_to(goal)
    there = worktree()
    dependencies.share(["node_modules"], repo.path, there)
    goals = [(there / "node_modules" / name).resolve() for name in links]
    assert goals == [there / "src", repo.home / "other", there / "docs"]
    assert not list(there.rglob(".cache"))


@pytest.mark.parametrize("manager", ["pnpm", "yarn"])
def test_a_local_package_that_is_installed_as_a_copy_is_refused(repo, worktree, manager):
    manifest(repo, ".", "root", private=True, workspaces=["app"])
    repo.write("pnpm-workspace.yaml", "packages: [app]\n")
    manifest(repo, "app", "app", dependencies={"lib": "file:../lib"})
    manifest(repo, "lib", "lib")
    install(repo, manager)
    paths = dependencies.with_nested(["node_modules"], Repo.find(repo.path))
    with pytest.raises(WorkspaceError, match=r'"lib": "file:../lib".*as a copy.*`link:`'):
        dependencies.share(paths, repo.path, worktree())


def test_a_release_of_the_repositorys_own_package_is_not_taken_for_a_copy(repo, worktree):
    repo.write(".gitignore", "node_modules\n")
    manifest(repo, "example", "example", dependencies={"lib": "file:.."})
    manifest(repo, "node_modules/lib", "lib")
    there = worktree()
    dependencies.share(["node_modules"], repo.path, there)
    assert (there / "node_modules/lib/package.json").is_file()


@pytest.mark.parametrize("path", ["vendor", ".pnp.cjs"])
def test_a_shared_path_that_leads_back_into_the_checkout_is_refused(repo, worktree, path):
    there = worktree()
    repo.touch(".pnp.cjs")
    (repo.path / "vendor/acme").mkdir(parents=True)
    (repo.path / "vendor/acme/lib").symlink_to("../../src")
    with pytest.raises(WorkspaceError, match=f'"{path}".*checkout.*`workspace.setup`'):
        dependencies.share([path], repo.path, there)


def test_a_folder_of_environments_that_import_the_checkout_is_refused(repo, worktree):
    there = worktree()
    repo.write(".tox/py/pyvenv.cfg", "")
    repo.write(f".tox/py/{SITE}/app.pth", f"{repo.path}/src\n")
    with pytest.raises(WorkspaceError, match=r"Name \.tox/py in its place"):
        dependencies.share([".tox"], repo.path, there)
    dependencies.share([".tox/py"], repo.path, there)
    assert (there / ".tox/py" / SITE / "app.pth").read_text().strip() == f"{there}/src"


def test_the_checkouts_programs_on_path_are_moved_or_refused(repo, worktree, tmp_path):
    there, programs = worktree(), repo.path / "node_modules/.bin"
    programs.mkdir(parents=True)
    (programs / "say").symlink_to("../../src/a.txt")
    env = repo.env | {"PATH": str(programs)}
    with pytest.raises(WorkspaceError, match=r"Add node_modules to `workspace.link`"):
        dependencies.environment(env, repo.path, there, tmp_path)
    dependencies.share(["node_modules"], repo.path, there)
    moved = dependencies.environment(env, repo.path, there, tmp_path)
    assert Path(moved["PATH"], "say").resolve() == there / "src/a.txt"


def test_a_build_in_the_worktree_leaves_cargos_folder_alone(repo, worktree):
    there = worktree()
    repo.write("target/.rustc_info.json", "{}")
    built = repo.write("target/debug/app", "the user's")
    os.utime(built, (1, 1))
    lock = repo.write("Cargo.lock", "the user's")
    dependencies.share(["target", "Cargo.lock"], repo.path, there)
    assert (there / "target/debug/app").stat().st_mtime == 1
    (there / "target/debug/app").write_text("the node's")
    (there / "Cargo.lock").write_text("the node's")
    assert built.read_text() == lock.read_text() == "the user's"


def test_an_environment_that_git_does_not_ignore_is_refused_until_init_hides_it(repo):
    repo.write(".venv/pyvenv.cfg", "")
    repo.write(".venv/bin/pytest", f"#!{repo.path}/.venv/bin/python\n")
    repo.write(f".venv/{SITE}/app.pth", f"{repo.path}/src\n")
    repo.graph("{isolation: node, nodes: {a: ':'}}")
    assert "does not ignore the virtual environment .venv" in repo.run(code=2).text
    assert ".venv/.gitignore" in repo.json("init")["written"]
    repo.run()


def test_an_editable_install_in_the_users_site_folder_leads_to_the_worktree(repo):
    repo.write(repo.home / ".local" / SITE / "__editable__.app-1.pth", f"{repo.path}/src\n")
    repo.write(repo.home / ".local" / SITE / "other.py", "")
    repo.write("src/app.py", "VALUE = 'old'\n")
    repo.graph(f"""
        isolation: node
        nodes:
          fix:
            run: echo "VALUE = 'new'" > src/app.py
            writes: [src/**]
            check: {PYTHON} -Bc "import other, app; assert app.VALUE == 'new'"
    """)
    repo.run()


@pytest.mark.parametrize("way", ["PATH", "link"])
def test_an_editable_install_in_another_python_leads_to_the_worktree(repo, worktree, tmp_path, way):
    """As in a conda environment: a whole Python, with a site folder of its own."""
    prefix = repo.path / "conda"
    repo.write(".gitignore", "conda\n")
    repo.write("conda/conda-meta/history", "")
    repo.write(prefix / SITE / "app.pth", f"{repo.path}/src\n")
    for part in (Path(sys.base_prefix) / SITE).parent.iterdir():
        if part.name != "site-packages":
            ((prefix / SITE).parent / part.name).symlink_to(part)
    repo.write("src/app.py", "")
    repo.write("src/deleted.py", "")
    there = worktree()
    (there / "src/deleted.py").unlink()
    env = repo.env | {"PYTHONHOME": str(prefix)}
    if way == "PATH":
        env["PATH"] = f"{prefix}/bin"
    else:
        dependencies.share(["conda"], repo.path, there)
    code = "import app, importlib.util as u; print(app.__file__, bool(u.find_spec('deleted')))"

    def found(env):
        return subprocess.check_output([PYTHON, "-Bc", code], env=env, text=True).strip()

    assert found(env) == f"{repo.path}/src/app.py True"
    moved = dependencies.environment(env, repo.path, there, tmp_path)
    assert found(moved) == f"{there}/src/app.py False"


def test_an_editable_install_that_cannot_be_redirected_is_refused(repo, worktree, tmp_path):
    origin = {"url": repo.path.as_uri(), "dir_info": {"editable": True}}
    repo.write(repo.home / ".local" / SITE / "app-1.dist-info/direct_url.json", json.dumps(origin))
    with pytest.raises(WorkspaceError, match=r"editable install of app.*Uninstall it"):
        dependencies.environment(repo.env, repo.path, worktree(), tmp_path)
