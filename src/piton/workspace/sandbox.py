"""Have the operating system refuse writes, by way of bubblewrap."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from piton.folder import RunFolder, channel_folders, keeper_pipes
from piton.workspace.dependencies import is_layered
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import Repo
from piton.workspace.worktrees import Worktree

_PITONS_OWN = ("config.toml", "graphs", "runs")
# Bubblewrap dies of these signals and takes all inside it along, which would leave a command no
# time to clean up. So it ignores them, and the command gets them back.
_IGNORE_SIGNALS = ("/usr/bin/env", "--ignore-signal=TERM,INT")
_RESTORE_SIGNALS = ("/usr/bin/env", "--default-signal=TERM,INT", "--")
_CONFINE = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"),
)


def probe() -> str:
    """The path of a bubblewrap that works here."""
    program = shutil.which("bwrap")
    if not program:
        raise WorkspaceError(
            "`sandbox: true` needs bubblewrap, and `bwrap` is not on PATH. Install it (Linux only; "
            "`apt install bubblewrap`), or remove `sandbox` from the graph."
        )
    trial = (*_IGNORE_SIGNALS, program, *_CONFINE, "/bin/sh", "-c", ":")
    tried = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True)
    if tried.returncode:
        said = tried.stderr.decode(errors="replace").strip()
        raise WorkspaceError(
            f"`sandbox: true` cannot be honoured, since bubblewrap does not work here ({said}). "
            "Allow unprivileged user namespaces, or remove `sandbox` from the graph."
        )
    return program


class Sandbox:
    """Everything is read-only but `writable`. Of two nested paths, the inner one decides."""

    def __init__(
        self, writable: Iterable[Path], protected: Iterable[Path], hidden: Iterable[Path] = ()
    ) -> None:
        self._program = probe()
        self._writable = _existing(writable)
        self._protected = _existing(protected)
        self._hidden = _existing(hidden)

    def wrap(self, argv: Sequence[str], writable: Iterable[Path] = ()) -> list[str]:
        opened = self._writable | _existing(writable)
        mounts = dict.fromkeys(opened, "--bind") | dict.fromkeys(self._protected, "--ro-bind")
        # A folder above a protected path could be renamed and replaced, unless it is a mount too.
        for path in self._protected:
            for folder in path.parents:
                nearest = next((up for up in (folder, *folder.parents) if up in mounts), None)
                if nearest and mounts[nearest] == "--bind":
                    mounts[folder] = "--bind"
        words = [*_IGNORE_SIGNALS, self._program, *_CONFINE]
        for path in sorted(mounts):
            words += [mounts[path], str(path), str(path)]
        for path in self._hidden:
            words += ["--tmpfs", str(path)]
        if "=" in argv[0]:  # `env` would take it for a variable, and run nothing.
            argv = ("/bin/sh", "-c", 'exec "$@"', "sh", *argv)
        return [*words, "--", *_RESTORE_SIGNALS, *argv]


def confine(
    workspace: Path,
    worktree: Worktree | None,
    links: Iterable[str],
    *,
    promised: Iterable[str],
    folder: RunFolder,
    scratch: Path,
    undo: contextlib.ExitStack,
) -> Sandbox:
    """A node's sandbox: it writes where it works, but not to `.git` or Piton's own files."""
    root = worktree.repo.workspace if worktree else workspace
    own = root / ".piton"
    writable = [root, scratch, folder.files]
    protected = [root / ".git", own, own / "config.toml", folder.path]
    for path in (root / ".git", own):
        undo.enter_context(_placeholder(path))
    if not workspace.is_relative_to(runs := folder.path.resolve().parent):
        protected.append(runs)
    if worktree:
        protected += [workspace, worktree.main.common_dir]
        writable += [workspace / link for link in links if not is_layered(workspace / link)]
    elif (root / ".git").is_file():
        protected.append(Repo.find(root).common_dir)
    for name in promised:
        # A note may be kept in a folder of its own under .piton.
        parts = Path(os.path.normpath(name)).parts
        if len(parts) > 2 and parts[0] == ".piton" and parts[1] not in _PITONS_OWN:
            (own / parts[1]).mkdir(exist_ok=True)
            writable.append(own / parts[1])
    # A read-only socket or named pipe can still be used, and the keeper's would start any command.
    return Sandbox(writable, protected, hidden=[*channel_folders(), keeper_pipes(folder)])


@contextlib.contextmanager
def _placeholder(path: Path) -> Iterator[None]:
    """Make sure that something is at a path, since only what exists can be protected.

    An empty folder stands in, and the last sandbox to need it removes it.
    """
    while True:
        with contextlib.suppress(FileExistsError):
            path.mkdir()
        with contextlib.suppress(FileNotFoundError):
            held = os.open(path, os.O_RDONLY)
            fcntl.flock(held, fcntl.LOCK_SH)
            if os.fstat(held).st_nlink:
                break
            os.close(held)
        if path.is_symlink():
            raise WorkspaceError(f"{path} is a link to nothing. Remove it and retry.")
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.rmdir()
        os.close(held)


def _existing(paths: Iterable[Path]) -> set[Path]:
    return {path.resolve() for path in paths if path.exists()}
