"""What `piton init` finds in a project: its checks, its tests, and what a worktree of it needs."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from piton.formats.config import on_path
from piton.graph.model import Workspace
from piton.graph.scopes import covers
from piton.workspace.git import LIST_FILES, NoRepository, Repo, git, unpack

# Looked for among a Makefile's targets and a package's scripts.
_USUAL = ("lint", "typecheck", "test")
_MANAGERS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
}
_TEST_COMMANDS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "pom.xml": "mvn -q test",
}
# The narrower of two globs comes first, so that the wider is written only where it adds a file.
_TEST_GLOBS = (
    *("tests/**", "test/**", "spec/**", "**/tests/**", "**/test/**", "**/__tests__/**"),
    *("**/test_*.py", "**/*_test.py", "**/conftest.py", "**/*_test.go", "**/testdata/**"),
    *(f"**/*.{kind}.{{js,jsx,mjs,cjs,ts,tsx,mts,cts}}" for kind in ("test", "spec")),
)


class _Package(msgspec.Struct):
    scripts: dict[str, str] = {}
    workspaces: Any = None


class Survey:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._repo: Repo | None = None
        # The files that git does not ignore, as paths from the workspace.
        self._files: list[str] = []
        with suppress(NoRepository):
            self._repo = Repo.find(workspace)
            self._files = unpack(git(workspace, *LIST_FILES).stdout)
        self._venvs = [str(Path(file).parent) for file in self._glob("*/pyvenv.cfg")]
        self.unignored_venvs = [at for at in self._venvs if f"{at}/pyvenv.cfg" in self._files]
        in_venv = tuple(f"{venv}/" for venv in self._venvs)
        self._files = [name for name in self._files if not name.startswith(in_venv)]

    def checks(self) -> dict[str, str]:
        """Name -> command, in the order in which they should run."""
        found: dict[str, str] = {}
        for name, command in self._candidates():
            found.setdefault(name, command)
        return found

    def tests(self) -> list[str]:
        """Globs for the graph's `tests`."""
        globs, left = [], [name for name in self._files if re.search("test|spec", name)]
        for glob in _TEST_GLOBS:
            rest = [name for name in left if not covers([glob], name)]
            if len(rest) < len(left):
                globs.append(glob)
            left = rest
        return [glob for glob in globs if f"**/{glob}" not in globs]

    def worktree_needs(self) -> Workspace:
        """The graph's `workspace`: the ignored files without which the checks cannot run."""
        wanted, is_pnp = [], self._has(".pnp.cjs")
        if self._has("package.json") and not is_pnp:
            wanted.append("node_modules/")
        if self._has("Cargo.toml"):
            wanted += ["target/", "Cargo.lock"]
        # setuptools-scm and hatch-vcs write this module when the project is installed.
        wanted += self._glob("*/_version.py", "src/*/_version.py")
        link = (*self._venvs, *(path.rstrip("/") for path in self._ignored(wanted)))
        return Workspace(link, "yarn install --immutable" if is_pnp else None)

    def _candidates(self) -> Iterator[tuple[str, str]]:
        """(name, command), with those that the project defines before those that we guess."""
        package = _Package()
        with suppress(msgspec.DecodeError):
            package = msgspec.json.decode(self._text("package.json"), type=_Package)
        manager = next((name for lock, name in _MANAGERS.items() if self._has(lock)), "npm")
        if "build" in package.scripts and self._imports_built_code(package):
            yield "build", f"{manager} run build"
        makefile = self._text("Makefile")
        for name in _USUAL:
            if re.search(rf"(?m)^{name}\s*:(?!=)", makefile):
                yield name, f"make {name}"
        for name in _USUAL:
            # `npm init` writes a test script that only fails.
            if name in package.scripts and "no test specified" not in package.scripts[name]:
                yield name, f"{manager} run {name}"
        yield from self._python()
        yield from (("test", test) for name, test in _TEST_COMMANDS.items() if self._has(name))

    def _imports_built_code(self, root: _Package) -> bool:
        """Whether this is a JavaScript workspace whose packages load each other's build output.

        A worktree has no such output, and in the user's folder it is stale after an edit.
        """
        if not root.workspaces and not self._has("pnpm-workspace.yaml"):
            return False
        outputs = [
            f"{name.removesuffix('package.json')}{folder}/"
            for name in self._files
            if name.endswith("/package.json")
            for folder in re.findall(r'"(?:\./)?(dist|lib|build|out)/[^"]+js"', self._text(name))
        ]
        return bool(self._ignored(outputs))

    def _python(self) -> Iterator[tuple[str, str]]:
        project = self._text("pyproject.toml")

        def command(tool: str) -> str:
            if self._has("uv.lock") and (on_path("uv") or not self._venvs):
                return f"uv run {tool}"
            installed = (f"{venv}/bin/{tool}" for venv in (".venv", "venv"))
            return next(filter(self._has, installed), tool)

        if "[tool.ruff" in project or self._has("ruff.toml"):
            yield "lint", f"{command('ruff')} check"
        places = (place for place in (".", "tests", "test") if self._glob(f"{place}/test_*.py"))
        place = next(places, None)
        configured = "[tool.pytest" in project or self._has("pytest.ini")
        if configured or (place and (command("pytest") != "pytest" or on_path("pytest"))):
            yield "test", f"{command('pytest')} -q"
        elif place:
            yield "test", f"python3 -m unittest discover -s {place}"

    def _ignored(self, paths: Iterable[str]) -> list[str]:
        if not self._repo:
            return []
        # Git refuses to look behind a symlink, so ask about the link itself.
        asked = {path: self._repo.prefix + self._up_to_symlink(path) for path in paths}
        ignored = self._repo.ignored(asked.values()) if asked else set()
        return [path for path, name in asked.items() if name in ignored]

    def _up_to_symlink(self, path: str) -> str:
        steps = map(str, reversed([Path(path), *Path(path).parents[:-1]]))
        return next((step for step in steps if (self._workspace / step).is_symlink()), path)

    def _glob(self, *patterns: str) -> list[str]:
        found = (path for pattern in patterns for path in self._workspace.glob(pattern))
        return sorted(str(path.relative_to(self._workspace)) for path in found)

    def _has(self, name: str) -> bool:
        return (self._workspace / name).exists()

    def _text(self, name: str) -> str:
        try:
            return (self._workspace / name).read_text("utf-8-sig", errors="replace")
        except OSError:
            return ""
