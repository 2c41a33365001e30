"""Let a worktree use a Python virtual environment of the main checkout.

Used as it is, an environment with an editable install imports the main checkout's code, and an
installer run in the worktree alters it. So the worktree gets a thin environment on top: it sees
every package of the original, its editable installs lead into the worktree, and whatever is
installed there lands in the thin one.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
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


def layer(venv: Path, thin: Path, main: Path, worktree: Path) -> None:
    """Make at `thin` an environment over `venv` in which `worktree` stands for `main`."""
    (thin / "bin").mkdir(parents=True)
    (thin / ".gitignore").write_text("*\n")
    shutil.copy(venv / "pyvenv.cfg", thin)
    if (venv / "lib64").is_symlink():
        (thin / "lib64").symlink_to("lib")
    for program in (venv / "bin").glob("*"):
        _carry_program(program, venv, thin)
    for site in venv.glob(_SITE):
        target = thin / site.relative_to(venv)
        target.mkdir(parents=True)
        # Python reads .pth files in order, and the later ones import from the original.
        (target / "!piton.pth").write_bytes(os.fsencode(site) + b"\n")
        redirected = []
        for pointer in {file for pattern in _POINTERS for file in site.glob(pattern)}:
            text, places = _redirect(os.fsdecode(pointer.read_bytes()), venv, main, worktree)
            (target / pointer.name).write_bytes(os.fsencode(text))
            redirected += places
        for name, source in _editable_installs(site, venv, main).items():
            expected = worktree / source.relative_to(main)
            if not any(place.is_relative_to(expected) and _exists(place) for place in redirected):
                raise WorkspaceError(
                    f"{venv} has an editable install of {name} that cannot be pointed at a "
                    f"worktree, so checks would import the code in {main}. Leave that environment "
                    "out of `workspace.link` and off PATH, and make one in `workspace.setup`."
                )


def for_worktree(
    env: Mapping[str, str], main: Path, worktree: Path, scratch: Path
) -> dict[str, str]:
    """`env` with its search paths led away from the main checkout's code."""

    def counterpart(place: Path) -> Path:
        if place.is_relative_to(main) and not place.is_relative_to(worktree):
            twin = worktree / place.relative_to(main)
            if twin.exists():
                return twin
        return place

    def environment(venv: Path) -> Path:
        twin = counterpart(venv)
        if twin != venv and is_venv(twin):
            return twin
        if not any(_editable_installs(site, venv, main) for site in venv.glob(_SITE)):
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

    return dict(env) | {
        name: os.pathsep.join(map(moved, env[name].split(os.pathsep)))
        for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV")
        if name in env
    }


def _carry_program(program: Path, venv: Path, thin: Path) -> None:
    target = thin / "bin" / program.name
    if program.name.startswith(("python", "pypy")):
        # Python finds its environment by the path it was started through.
        target.symlink_to(program.resolve())
    elif program.is_file() and program.stat().st_size <= _LAUNCHER_BYTES:
        script = program.read_bytes()
        if b"\0" not in script:
            script = _relaunch(script, os.fsencode(venv), os.fsencode(thin))
        target.write_bytes(script)
        shutil.copymode(program, target)
    else:
        target.symlink_to(program)


def _relaunch(script: bytes, venv: bytes, thin: bytes) -> bytes:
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
