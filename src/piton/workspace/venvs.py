"""Let a worktree use a Python virtual environment of the main checkout.

Used as it is, an environment with an editable install imports the main checkout's code, and an
installer run in the worktree alters it. So the worktree gets a thin environment on top: it sees
every package of the original, its editable installs lead into the worktree, and whatever is
installed there lands in the thin one.

An editable install outside any virtual environment, as with `pip install --user -e .` or conda,
is redirected by a thin user site folder, which PYTHONUSERBASE names.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from piton.workspace.errors import WorkspaceError

_SITE = "lib/*/site-packages"
# The files through which build backends make an install editable.
_POINTERS = ("*.pth", "__editable__*.py", "_*editable*.py")
# A launcher is a few lines. Anything larger is a real program.
_LAUNCHER_BYTES = 64 << 10


def is_venv(path: Path) -> bool:
    return (path / "pyvenv.cfg").is_file()


def imports_checkout(prefix: Path, main: Path) -> bool:
    """Whether the packages under `prefix` include an editable install of code in `main`."""
    return any(_editable_installs(site, prefix, main) for site in prefix.glob(_SITE))


def layer(venv: Path, thin: Path, main: Path, worktree: Path) -> None:
    """Make at `thin` an environment over `venv` in which `worktree` stands for `main`."""
    (thin / "bin").mkdir(parents=True)
    (thin / ".gitignore").write_text("*\n")
    shutil.copy(venv / "pyvenv.cfg", thin)
    if (venv / "lib64").is_symlink():
        (thin / "lib64").symlink_to("lib")
    for program in (venv / "bin").glob("*"):
        _copy_program(program, venv, thin)
    for site in venv.glob(_SITE):
        _layer_site(site, thin / site.relative_to(venv), venv, main, worktree)


def for_worktree(
    env: Mapping[str, str], main: Path, worktree: Path, scratch: Path
) -> dict[str, str]:
    """`env` with its search paths led away from the main checkout's code."""

    def counterpart(place: Path) -> Path:
        if place.is_relative_to(main) and not place.is_relative_to(worktree):
            twin = worktree / place.relative_to(main)
            return twin if twin.exists() else place
        return place

    def environment(venv: Path) -> Path:
        twin = counterpart(venv)
        if twin != venv and is_venv(twin):
            return twin
        if not imports_checkout(venv, main):
            return venv
        found = venv.stat()
        thin = scratch / f"venv-{found.st_dev:x}-{found.st_ino:x}"
        if not thin.exists():
            layer(venv, thin, main, worktree)
        return thin

    def moved(entry: str) -> str:
        if not os.path.isabs(entry):
            return entry
        place = Path(entry).resolve()
        if is_venv(place):
            new = environment(place)
        elif place.name == "bin" and is_venv(place.parent):
            new = environment(place.parent) / "bin"
        else:
            new = counterpart(place)
        return entry if new == place else str(new)

    paths = {
        name: os.pathsep.join(map(moved, env[name].split(os.pathsep)))
        for name in ("PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV")
        if name in env
    }
    return dict(env) | paths | _user_base(env, main, worktree, scratch / "python-user")


def _user_base(env: Mapping[str, str], main: Path, worktree: Path, thin: Path) -> dict[str, str]:
    """PYTHONUSERBASE, if a Python outside any virtual environment has `main` installed editable."""
    base = Path(env.get("PYTHONUSERBASE") or Path(env.get("HOME") or Path.home(), ".local"))
    if not thin.exists():
        own = list(base.glob(_SITE))
        linked = [marker.parent.resolve() for marker in worktree.glob("*/conda-meta")]
        system = {
            site: prefix
            for prefix in (*_prefixes(env.get("PATH", "")), *linked)
            for site in prefix.glob("lib/python*/*-packages")
            if site not in own and _editable_installs(site, prefix, main)
        }
        if not system and not imports_checkout(base, main):
            return {}
        for site in own:
            _layer_site(site, thin / site.relative_to(base), base, main, worktree)
        for site, prefix in system.items():
            # Python reads the user's site folder before its own, so these pointers win.
            target = thin / "lib" / site.parent.name / "site-packages"
            places = _move_pointers(site, target, prefix, main, worktree, only_moved=True)
            # The original pointers are read too, and would supply a module that a node deleted.
            stale = [str(main / place.relative_to(worktree)) for place in places]
            with (target / "usercustomize.py").open("a") as file:
                file.write(
                    f"import sys\nsys.path[:] = [p for p in sys.path if p not in {stale!a}]\n"
                )
    return {"PYTHONUSERBASE": str(thin)}


def _prefixes(path: str) -> Iterator[Path]:
    """Where the Pythons on PATH may be installed, apart from virtual environments."""
    for folder in map(Path, filter(os.path.isabs, path.split(os.pathsep))):
        if folder.name == "shims":  # pyenv
            yield from (found for found in folder.parent.glob("versions/*") if not is_venv(found))
        elif folder.name == "bin" and not is_venv(folder.parent):
            yield folder.parent


def _layer_site(site: Path, target: Path, prefix: Path, main: Path, worktree: Path) -> None:
    """Make `target` a site folder that sees every package of `site`, which lies in `prefix`."""
    _move_pointers(site, target, prefix, main, worktree)
    # Python reads .pth files in order, and the later ones import from the original.
    (target / "!piton.pth").write_bytes(os.fsencode(site) + b"\n")


def _move_pointers(
    site: Path, target: Path, prefix: Path, main: Path, worktree: Path, *, only_moved: bool = False
) -> list[Path]:
    """Copy the pointers of `site` to `target`, and return where in the worktree they now lead."""
    target.mkdir(parents=True, exist_ok=True)
    pointers = {
        file.name: _redirect(os.fsdecode(file.read_bytes()), prefix, main, worktree)
        for pattern in _POINTERS
        for file in site.glob(pattern)
    }
    # A .pth file may only import the module that holds the paths.
    modules = [Path(name).stem for name, (_, places) in pointers.items() if places]
    for name, (text, places) in pointers.items():
        if not only_moved or places or any(f"import {module}" in text for module in modules):
            with (target / name).open("ab") as file:
                file.write(os.fsencode(text) + b"\n")
    redirected = [place for _, places in pointers.values() for place in places]
    for name, source in _editable_installs(site, prefix, main).items():
        expected = worktree / source.relative_to(main)
        if not any(place.is_relative_to(expected) and _exists(place) for place in redirected):
            mend = "Leave that environment out of `workspace.link` and off PATH"
            raise WorkspaceError(
                f"{site} has an editable install of {name} that cannot be pointed at a "
                f"worktree, so checks would import the code in {main}. "
                f"{mend if is_venv(prefix) else 'Uninstall it there'}, and make a virtual "
                "environment in `workspace.setup`."
            )
    return redirected


def _copy_program(program: Path, venv: Path, thin: Path) -> None:
    target = thin / "bin" / program.name
    if program.name.startswith(("python", "pypy")):
        # Python finds its environment by the path it was started through.
        target.symlink_to(program.resolve())
    elif program.is_file() and program.stat().st_size <= _LAUNCHER_BYTES:
        script = program.read_bytes()
        if b"\0" not in script:
            script = _repoint_script(script, os.fsencode(venv), os.fsencode(thin))
        target.write_bytes(script)
        shutil.copymode(program, target)
    else:
        target.symlink_to(program)


def _repoint_script(script: bytes, venv: bytes, thin: bytes) -> bytes:
    first, _, rest = script.partition(b"\n")
    if not (first.startswith(b"#!" + venv + b"/") and b"python" in first):
        return script.replace(venv, thin)
    # A #! line cannot be long or hold a space. This reads the same to the shell and to Python.
    return b"#!/bin/sh\n'''exec' \"${0%/*}/python\" \"$0\" \"$@\"\n' '''\n" + rest


def _redirect(text: str, venv: Path, main: Path, worktree: Path) -> tuple[str, list[Path]]:
    """The text with its paths into the main checkout moved, and where they now lead."""
    places = []

    def move(match: re.Match[str]) -> str:
        if Path(match[0]).is_relative_to(venv):
            return match[0]
        places.append(Path(f"{worktree}{match[1]}"))
        return f"{worktree}{match[1]}"

    path = rf"(?<![\w/]){re.escape(str(main))}((?:/[^'\"\r\n]*)?)(?=['\"\r\n]|$)"
    return re.sub(path, move, text), places


def _exists(place: Path) -> bool:
    """A pointer names a single module without its suffix."""
    return place.exists() or Path(f"{place}.py").exists()


def _editable_installs(site: Path, venv: Path, main: Path) -> dict[str, Path]:
    """Name -> source folder, for what was installed editable from the main checkout."""
    sources = {}
    for record in site.glob("*.dist-info/direct_url.json"):
        try:
            origin = json.loads(record.read_bytes())
            if origin["dir_info"]["editable"]:
                name = record.parent.name.partition("-")[0]
                sources[name] = Path(unquote(urlsplit(origin["url"]).path))
        except (ValueError, KeyError, TypeError):
            continue
    # Older installers leave only a path in a .pth file.
    for pointer in site.glob("*.pth"):
        for line in os.fsdecode(pointer.read_bytes()).splitlines():
            if os.path.isabs(line) and os.path.isdir(line):
                sources.setdefault(pointer.stem, Path(line))
    sources = {name: source.resolve() for name, source in sources.items()}
    return {
        name: source
        for name, source in sources.items()
        if source.is_relative_to(main) and not source.is_relative_to(venv)
    }
