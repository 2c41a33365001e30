"""Keep `.piton/runs` through `git clean -fdx`.

That command deletes ignored files too, and spares only nested repositories. So the folder holds an
empty one. Git would list that as untracked, so `.piton/.gitignore` hides it. A clean does delete
that file, and Piton writes it again.
"""

import contextlib
import os
from pathlib import Path

_RULES = "# Written by Piton.\n/runs/\n/.gitignore\n"


def protect(root: Path) -> None:
    """Make the runs in `root` survive a clean, if it is a `.piton/runs` in a git repository."""
    if not root.match(".piton/runs") or not any((up / ".git").exists() for up in root.parents):
        return
    rules, marker = root.with_name(".gitignore"), root / ".git"
    with contextlib.suppress(FileExistsError), rules.open("x") as file:
        file.write(_RULES)
    if (marker / "HEAD").exists() or not _is_ignored(root, rules):
        return
    for folder in ("objects", "refs"):
        (marker / folder).mkdir(parents=True, exist_ok=True)
    (marker / "HEAD").write_text("ref: refs/heads/unused\n")


def hide_again(root: Path) -> None:
    """Put back the ignore file that a clean has deleted. Where it is there, this is one `stat`."""
    # Every launch comes here, and `pathlib` would take a twentieth of a plain command's time.
    if os.access(f"{os.path.dirname(root)}/.gitignore", os.F_OK):
        return
    with contextlib.suppress(OSError):
        if (root / ".git").exists():
            protect(root)


def _is_ignored(root: Path, rules: Path) -> bool:
    if rules.read_bytes() == _RULES.encode():
        return True
    # The file is the user's own, and stays as it is.
    from piton.workspace.errors import WorkspaceError
    from piton.workspace.git import git

    try:
        git(root.parent, "check-ignore", "--quiet", "runs")
    except WorkspaceError:
        return False
    return True
