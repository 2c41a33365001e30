"""Collect evidence: run the checks, and hash the files in `produces` and `handoff`."""

import hashlib
import os
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from piton.execution.attempt import process
from piton.execution.attempt.context import Attempt, Failed
from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.attempt.run_and_call import variables_hint
from piton.execution.commands import arguments, check_message, command_text
from piton.execution.masking import Masker
from piton.execution.outputs import ref_to_file, tail
from piton.folder import size_and_digest
from piton.graph.results import Evidence, Ref, without_noise

# The folder of a launch that holds the file to which an agent's answer pointed.
ARTIFACTS = "artifacts"
MAX_PRODUCED = 10_000


def verify_expected(attempt: Attempt) -> None:
    """Fail if a file that an earlier node left as evidence is no longer what it was."""
    order = attempt.order
    # Turns work in the user's folder even when other nodes have worktrees.
    roots = dict.fromkeys([attempt.workdir.root, Path(order.workspace)])
    for expected in order.expects:
        was = expected.evidence
        present = [root / was.name for root in roots if (root / was.name).is_file()]
        if not any(measure(path)[1] == was.sha256 for path in present):
            raise Failed(
                "evidence",
                f'{was.name}, which node "{expected.node}" left as evidence, '
                f"{'has changed' if present else 'is missing'}. Restore it, or have it made "
                f"again with `{attempt.command_line('rewind', expected.node)}`.",
            )


def run_checks(attempt: Attempt, logs: str = "check", title: str = "check") -> None:
    """Run the checks in order, up to the first that fails. `logs` begins their logs' names."""
    for number, command in enumerate(attempt.node.check, 1):
        name, log = command_text(command), attempt.files / f"{logs}-{number}.log"
        process.MaskedStream(process.STDERR, attempt.secrets).print(f"[{title}] {name}")
        retry_if_disk_full(log.touch)
        code = process.run(attempt, arguments(command, attempt.node.shell), log)
        attempt.stop.check()
        ref = ref_to_file(attempt.folder, log)
        attempt.add_evidence(Evidence("check", attempt.mask(name), code, ref=ref))
        if code:
            last_lines = tail(log)
            hint = variables_hint(attempt, command, last_lines)
            raise Failed("check", check_message(name, code) + hint, last_lines)


def progress_digest(attempt: Attempt) -> str:
    """A digest of the patch and the failed checks' output. If it changes, there was progress."""
    result = attempt.result
    patch = result.changes.patch if result.changes else None
    digest = hashlib.sha256(patch.sha256.encode() if patch else b"")
    for fact in result.evidence:
        if fact.exit_code and fact.ref:
            with (attempt.folder.path / fact.ref.path).open(errors="replace") as log:
                while line := log.readline(4096):
                    digest.update(without_noise(line).encode())
    return digest.hexdigest()


def record_produced(attempt: Attempt) -> None:
    found: dict[Path, None] = {}
    missing = []
    for pattern in attempt.node.produces:
        located = _relative_name(attempt, attempt.workdir.locate(pattern))
        files = _matches(attempt.workdir.root, located) or _matches(attempt.workdir.cwd, pattern)
        found |= dict.fromkeys(files)
        if not files:
            missing.append(pattern)
    if len(found) > MAX_PRODUCED:
        raise Failed(
            "evidence",
            f"`produces` matches {len(found):,} files, past the limit of {MAX_PRODUCED:,}. "
            "Name fewer, or an archive of them.",
        )
    attempt.add_evidence(*(file_evidence(attempt, path) for path in found))
    if missing:
        raise Failed("evidence", f"no file was produced for {', '.join(missing)}.")


def _matches(root: Path, pattern: str) -> list[Path]:
    """The files that a path or glob names. A folder stands for the files under it."""
    # A real name wins, so that `pages/[id].tsx` needs no escapes.
    if (root / pattern).is_file():
        return [root / pattern]
    from wcmatch import glob

    if (root / pattern).is_dir():
        pattern = f"{glob.escape(pattern.rstrip('/'))}/**"
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NODIR
    ours = ["**/.git/**", ".piton/runs/**"]
    names = glob.glob(pattern, root_dir=root, flags=flags, exclude=ours)
    return [root / name for name in sorted(names) if (root / name).is_file()]


def handoff_stamp(attempt: Attempt) -> str:
    """A value that any write to the handoff changes. Empty if there is no such file."""
    path = _handoff(attempt)
    if not path.is_file():
        return ""
    found = path.stat()
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}"


def record_handoff(attempt: Attempt) -> None:
    name, path, stamp = attempt.node.handoff, _handoff(attempt), handoff_stamp(attempt)
    if not stamp:
        raise Failed("evidence", f"the handoff {name} was not written.")
    if stamp == attempt.progress.stale_handoff:
        message = f"the handoff {name} was not written: the file is left over from earlier work."
        raise Failed("evidence", message)
    if _is_blank(path):
        raise Failed("evidence", f"the handoff {name} is empty.")
    copy = _masked_copy(attempt, path, attempt.files / "handoff" / path.name)
    attempt.add_evidence(replace(file_evidence(attempt, path, copy), kind="handoff"))


def _handoff(attempt: Attempt) -> Path:
    name = attempt.node.handoff or ""
    first, second = attempt.workdir.locate(name), attempt.workdir.cwd / name
    return second if second.is_file() and not first.is_file() else first


def _is_blank(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return all(chunk.isspace() for chunk in iter(lambda: file.read(1 << 16), ""))


def referenced_file(attempt: Attempt, answer: str) -> Path | None:
    """The file, if the answer is just a path in the workspace or the user's temporary files.

    Any other path stays text: an answer must not be a way to read a file out of a sandbox.
    """
    name = answer.strip("`")
    if not name.startswith("/") or "\n" in name or not os.path.isfile(name):
        return None
    path = Path(name).resolve()
    own = (attempt.workdir.root, Path(attempt.order.workspace), attempt.files)
    if any(path.is_relative_to(folder.resolve()) for folder in own):
        return path
    temporary = path.is_relative_to(Path(tempfile.gettempdir()).resolve())
    return path if temporary and path.stat().st_uid == os.getuid() else None


def keep_artifact(attempt: Attempt, path: Path) -> Ref:
    return _masked_copy(attempt, path, attempt.files / ARTIFACTS / attempt.mask(path.name))


def is_artifact(ref: Ref) -> bool:
    return Path(ref.path).parent.name == ARTIFACTS


def file_evidence(attempt: Attempt, path: Path, copy: Ref | None = None) -> Evidence:
    return Evidence("file", _relative_name(attempt, path), None, *measure(path), copy)


def measure(path: Path, most: int = sys.maxsize) -> tuple[int, str]:
    """`size_and_digest`, except that a file which cannot be read fails the attempt."""
    try:
        return size_and_digest(path, most)
    except OSError as error:
        raise Failed("evidence", f"{path} cannot be read: {error.strerror}.") from None


def _relative_name(attempt: Attempt, path: Path) -> str:
    path, root = Path(os.path.normpath(path)), attempt.workdir.root
    name = path.relative_to(root) if path.is_relative_to(root) else path
    return os.fsencode(name).decode(errors="replace")


def _masked_copy(attempt: Attempt, source: Path, target: Path) -> Ref:
    def write() -> Ref:
        masker, draft = Masker(attempt.secrets), attempt.files / "copy.draft"
        target.parent.mkdir(exist_ok=True)
        with source.open("rb") as original, draft.open("wb") as copy:
            while chunk := original.read(1 << 20):
                copy.write(masker.feed(chunk))
            copy.write(masker.flush())
        return ref_to_file(attempt.folder, draft.replace(target))

    return retry_if_disk_full(write)
