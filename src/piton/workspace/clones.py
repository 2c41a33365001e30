"""The repository that a node's own `git` commands see in a worktree.

It borrows the objects of the user's repository and has copies of its refs, config and hooks. So a
node can read history, commit and push, but cannot change the user's branches, stash or config.
Piton's own snapshots never go through it: see `Worktree.repo`.
"""

import contextlib
import json
import os
import re
import shutil
from collections import defaultdict
from pathlib import Path

from piton.workspace.errors import WorkspaceError
from piton.workspace.git import Repo, git, unpack
from piton.workspace.refs import RUNS

Settings = dict[str, list[str]]

_COPIED_REFS = (
    *("refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"),
    *(f"{RUNS}/*/seed", f"{RUNS}/*/work/*"),
)
# The last two hold the keys of git-crypt and transcrypt.
_COPIED_FILES = ("hooks", "info/exclude", "info/attributes", "shallow", "git-crypt", "crypt")
# Settings that describe the user's own git folder or disk, or name files that git has already read.
_NOT_COPIED = re.compile(
    r"core\.(repositoryformatversion|bare|worktree|sparsecheckout|splitindex|fsmonitor|ignorecase)"
    r"|index\.sparse|extensions\.|include\.|includeif\."
)
_OBJECT_STORES = ("objects", "modules")
_SHA256_DIGITS = 64


class Clone:
    def __init__(self, main: Repo, top: Path) -> None:
        self._main = main
        self.repo = Repo(top, top / ".git", top / ".git")
        self._folder = self.repo.git_dir

    @property
    def exists(self) -> bool:
        return (self._folder / "HEAD").is_file()

    def create(self, head: str, branch: str | None = None) -> None:
        """Make it, with HEAD at the commit `head`. No file is checked out."""
        hashes = "sha256" if len(head) == _SHA256_DIGITS else "sha1"
        # `update` writes refs as files, whichever format the user's config prefers.
        init = ("init", "--quiet", "--template=", f"--object-format={hashes}")
        git(self.repo.top, *init, env={"GIT_DEFAULT_REF_FORMAT": "files"})
        self.update()
        (self._folder / "HEAD").write_text(f"ref: refs/heads/{branch}\n" if branch else f"{head}\n")

    def connect(self) -> None:
        """Point it at the objects of the user's repository, which may have moved."""
        alternates = self._folder / "objects/info/alternates"
        alternates.parent.mkdir(parents=True, exist_ok=True)
        line = os.fsencode(f"{self._main.common_dir}/objects\n")
        if _read(alternates) != line:
            alternates.write_bytes(line)

    def update(self) -> None:
        """Bring in the user's refs, config and hooks as they are now."""
        self.connect()
        self._copy_refs()
        self._copy_config()
        for name in _COPIED_FILES:
            source, target = self._main.common_dir / name, self._folder / name
            if source.is_dir():
                samples = shutil.ignore_patterns("*.sample")
                # A hook may be a link to a file that is gone. The others are still copied.
                with contextlib.suppress(shutil.Error):
                    shutil.copytree(source, target, ignore=samples, dirs_exist_ok=True)
            elif source.is_file():
                target.parent.mkdir(exist_ok=True)
                shutil.copyfile(source, target)

    def save(self, copy: Path) -> None:
        """Copy its refs, index and config to a folder, for `restore`."""
        draft = copy.with_name(f"{copy.name}-draft")
        shutil.rmtree(draft, ignore_errors=True)

        def skipped(at: str, names: list[str]) -> list[str]:
            stores = _OBJECT_STORES if Path(at) == self._folder else ()
            return [name for name in names if name.endswith(".lock") or name in stores]

        shutil.copytree(self._folder, draft, symlinks=True, ignore=skipped)
        shutil.rmtree(copy, ignore_errors=True)
        draft.rename(copy)

    def restore(self, copy: Path) -> None:
        """Undo all that git commands have done to it since `save`."""
        for path in self._folder.glob("*"):
            if not path.is_dir() or path.is_symlink():
                path.unlink()
            elif path.name not in _OBJECT_STORES:
                shutil.rmtree(path)
        shutil.copytree(copy, self._folder, symlinks=True, dirs_exist_ok=True)

    def clear_reflog(self) -> None:
        (self._folder / "logs/HEAD").unlink(missing_ok=True)

    def switched_to(self, start: str) -> str | None:
        """The commit that the files were last taken from, if a node had git replace them.

        That is `start` after `git stash`, and `main` after `git checkout -b fix main`. Commits that
        the node made are its own edits, so they are skipped. None if it only committed.
        """
        log = self._folder / "logs/HEAD"
        moves = [line.partition(b"\t")[2] for line in _read(log).splitlines()]
        if all(move.startswith(b"commit") or not move for move in moves):
            return None
        try:
            if not self.repo.run("rev-list", "-1", start, "--not", "HEAD", "--"):
                return start
            history = self.repo.run("rev-list", "--first-parent", "-1000", "HEAD", "--").split()
        except WorkspaceError:
            return None  # HEAD names no commit, as after `git checkout --orphan`.
        # The node's own commits are the ones that the user's repository does not have.
        found = self._main.run("cat-file", "--batch-check", stdin=b"\n".join(history) + b"\n")
        known = (line.split() for line in found.decode().splitlines())
        return next((words[0] for words in known if words[1] == "commit"), None)

    def copy_to_user(self, commit: str, known: str) -> None:
        """Copy a commit that was made here, with its history after `known`, to the user."""
        wanted = f"{commit}\n^{known}\n".encode()
        pack = self.repo.run("pack-objects", "--revs", "--local", "--stdout", "-q", stdin=wanted)
        self._main.run("unpack-objects", "-q", stdin=pack)

    def _copy_refs(self) -> None:
        # One file, since a repository may have thousands. A ref that a node has set is a file of
        # its own, and git reads that first.
        packed = self._folder / "packed-refs"
        lines = (line for line in _read(packed).splitlines() if line[:1] not in b"#^")
        refs = {name: target for target, name in map(bytes.split, lines)}
        fields = "--format=%(objectname) %(refname) %(symref)"
        for line in self._main.run("for-each-ref", fields, *_COPIED_REFS).splitlines():
            target, name, alias = line.split(b" ")
            if alias:
                file = self._folder / os.fsdecode(name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(b"ref: %s\n" % alias)
            else:
                refs[name] = target
        packed.write_bytes(b"".join(b"%s %s\n" % (refs[name], name) for name in sorted(refs)))

    def _copy_config(self) -> None:
        """Set each key that the user has changed since the last copy, and leave the others."""
        record = self._folder / "piton-config.json"
        before: Settings = json.loads(_read(record) or "{}")
        shared, own = _settings(self.repo)
        now = self._users_settings(shared)
        if now == before:
            return
        for key in (*now, *before):
            if now.get(key) != before.get(key):
                own[key] = now.get(key, [])
        text = "".join(_config_line(key, value) for key in own for value in own[key])
        (self._folder / "config").write_bytes(os.fsencode(text))
        record.write_text(json.dumps(now))

    def _users_settings(self, seen_here: Settings) -> Settings:
        main = self._main
        shared, local = _settings(main)
        # `includeIf "gitdir:~/work/"` holds in the user's checkout but not in a worktree.
        found = {key: values for key, values in shared.items() if values != seen_here.get(key)}
        for key, values in local.items():
            found[key] = found.get(key, []) + values
        for key, values in found.items():
            if re.fullmatch(r"remote\..*\.(push)?url", key):
                found[key] = [str(main.top / url) if url[:1] == "." else url for url in values]
        # A push needs the large files that Piton's snapshots have stored there.
        found["lfs.storage"] = [str(main.common_dir / found.get("lfs.storage", ["lfs"])[-1])]
        # `switched_to` reads the reflog.
        found["core.logallrefupdates"] = ["true"]
        found["gc.auto"], found["maintenance.auto"] = ["0"], ["false"]
        return {key: values for key, values in found.items() if not _NOT_COPIED.match(key)}


def _settings(repo: Repo) -> tuple[Settings, Settings]:
    """The config that holds in a repository: from the user's home or the system, and its own."""
    shared: Settings = defaultdict(list)
    local: Settings = defaultdict(list)
    fields = unpack(repo.run("config", "--list", "--show-scope", "-z"))
    for scope, setting in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = setting.partition("\n")
        if scope != "command":
            into = local if scope in ("local", "worktree") else shared
            into[key].append(value if has_value else "true")
    return shared, local


def _config_line(key: str, value: str) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    section, _, rest = key.partition(".")
    subsection, nested, name = rest.rpartition(".")
    header = f"{section} {quoted(subsection)}" if nested else section
    return f"[{header}]\n\t{name} = {quoted(value)}\n"


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
