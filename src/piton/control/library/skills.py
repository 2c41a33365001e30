"""Agent Skills: put them where each agent looks, make new ones, and check them."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple, get_args

import msgspec

from piton import other_systems
from piton.control.library import BUILT_IN, panel_words
from piton.control.user_files import write_whole
from piton.errors import NotFound, PitonError, Refused, did_you_mean
from piton.formats.document import inline_document, read_text
from piton.formats.tree import Unreadable

Shape = Literal["prose", "single", "setup-execute"]
SHAPES: tuple[Shape, ...] = get_args(Shape)

SKILL = "SKILL.md"
# In an installed skill: the digest of each file as Piton wrote it, which tells an edit from age.
_RECEIPT = ".piton-installed.json"
_FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024


class _Home(NamedTuple):
    project: str
    user: str
    # The variable that moves the first folder of `user`.
    variable: str = ""


AGENTS = {
    "claude": _Home(".claude/skills", ".claude/skills", "CLAUDE_CONFIG_DIR"),
    "codex": _Home(".agents/skills", ".agents/skills"),
    "opencode": _Home(".opencode/skills", ".config/opencode/skills", "XDG_CONFIG_HOME"),
    "cursor": _Home(".cursor/skills", ".cursor/skills"),
    "gemini": _Home(".gemini/skills", ".gemini/skills"),
    "copilot": _Home(".github/skills", ".copilot/skills"),
}
# Every other agent reads Codex's folder too, and would list a skill twice if it had its own copy.
_SHARED = ("claude", "codex")


class Installed(msgspec.Struct, frozen=True):
    skill: str
    path: str
    outcome: Literal["installed", "updated", "unchanged", "kept"]
    # The files that someone has edited. While there is one, the whole skill is left alone.
    edited: tuple[str, ...] = ()


def skill_folders(workspace: Path, agents: Sequence[str] = (), *, user: bool = False) -> list[Path]:
    """Where these agents look for skills. With none named, the two folders that serve them all."""
    folders = []
    for agent in AGENTS if "all" in agents else dict.fromkeys(agents or _SHARED):
        if agent not in AGENTS:
            hint = did_you_mean(agent, AGENTS) or f" Choose from {', '.join(AGENTS)} or all."
            raise NotFound(f"Piton knows no skills folder for {agent!r}.{hint}")
        home = AGENTS[agent]
        top, _, rest = home.user.partition("/")
        personal = Path(os.environ.get(home.variable) or Path.home() / top, rest)
        folders.append(personal if user else workspace / home.project)
    return folders


def install_skills(folders: Iterable[Path], skills: Sequence[str] = ()) -> list[Installed]:
    """Copy skills, given by built-in name or by folder, into each of `folders`. Default: all."""
    built_in = _built_in()
    sources = [built_in.get(name) or _own(name, built_in) for name in skills or built_in]
    try:
        return [_install(source, folder / source.name) for folder in folders for source in sources]
    except OSError as error:
        raise PitonError(
            f"{error.filename} cannot be used: {error.strerror}. Mend that and install again."
        ) from None


def new_skill(
    name: str,
    folder: Path,
    shape: Shape = "prose",
    description: str = "",
    *,
    name_rule: Callable[[str], str | None] | None = None,
) -> Path:
    """Write `folder`/`name`/SKILL.md. A `name_rule` replaces the usual one for names."""
    if problem := (name_rule or _name_problem)(name):
        raise PitonError(problem)
    if shape != "prose" and name in panel_words():
        raise Refused(f"`piton panel {name}` means something already. Choose another name.")
    description = " ".join(description.split())
    if len(description) > _LONGEST_DESCRIPTION:
        raise PitonError(f"a description has at most {_LONGEST_DESCRIPTION:,} characters.")
    words = re.sub("[-_]", " ", name)
    described = description or f"Helps with {words}. Use when the user asks for {words}."
    text = Template((BUILT_IN / "shapes" / f"{shape}.md").read_text("utf-8")).substitute(
        name=name,
        title=words.capitalize(),
        # Readers of skills take three hyphens anywhere for the end of the front matter.
        description=json.dumps(described, ensure_ascii=False).replace("---", r"-\x2d-"),
    )
    path = folder / name / SKILL
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Refused(
            f"{error.filename} cannot be made: {error.strerror}. Choose another name or folder."
        ) from None
    return path


def check_skill(path: Path) -> list[str]:
    """What keeps a skill's folder from meeting the Agent Skills format."""
    file = path if path.name == SKILL else path / SKILL
    header = front_matter(file)
    if header is None:
        return [f"{file}: it must open with front matter, between two lines of ---."]
    fields = inline_document(f"\n{header}", file).data
    name = file.absolute().parent.name
    return [f"{file}: {problem}" for problem in _problems(fields, name)]


def find_skill(name: str, workspace: Path) -> tuple[Path, Shape] | None:
    """The SKILL.md of a skill in any usual folder, and its shape."""
    variables = (name for system in other_systems.systems() for name in system.skill_variables)
    store = [Path(root) for root in map(os.environ.get, variables) if root]
    project, user = (skill_folders(workspace, ["all"], user=user) for user in (False, True))
    files = (folder / name / SKILL for folder in (*store, workspace / "skills", *project, *user))
    file = next(filter(Path.is_file, files), None)
    if file is None:
        return None
    # By line, so that `shape` is found under `metadata` and in older skills that are not YAML.
    said = re.search(r"""(?m)^\s*shape:\s*["']?([\w-]+)""", front_matter(file) or "")
    for shape in SHAPES:
        if shape == (said[1] if said else "prose"):
            return file, shape
    raise PitonError(f"{file}: its shape must be one of {', '.join(SHAPES)}.")


def _built_in() -> dict[str, Path]:
    # A wheel carries them inside the package; a checkout keeps them where skill installers look.
    home = BUILT_IN / "skills" if (BUILT_IN / "skills").is_dir() else BUILT_IN.parents[2] / "skills"
    return {file.parent.name: file.parent for file in sorted(home.glob(f"*/{SKILL}"))}


def _own(name: str, built_in: dict[str, Path]) -> Path:
    folder = Path(os.path.abspath(name))
    if not (folder / SKILL).is_file():
        hint = did_you_mean(name, built_in) or f" The built-in ones are {', '.join(built_in)}."
        raise NotFound(f"{name!r} is no built-in skill, and no folder with a {SKILL}.{hint}")
    if problems := check_skill(folder):
        raise PitonError("\n".join(problems))
    return folder


def _install(source: Path, target: Path) -> Installed:
    paths = (path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file())
    wanted = {
        str(path): _digest(source / path)
        for path in paths
        if not any(part.startswith(".") for part in path.parts)
    }
    try:
        written = msgspec.json.decode((target / _RECEIPT).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, ValueError):
        written = {}
    present = {name: _digest(target / name) for name in wanted if os.path.lexists(target / name)}
    edited = [name for name, now in present.items() if now not in (wanted[name], written.get(name))]
    if edited:
        return Installed(source.name, str(target), "kept", tuple(edited))
    for name in wanted:
        if present.get(name) != wanted[name]:
            _replace(target / name, (source / name).read_bytes(), (source / name).stat().st_mode)
    if written != wanted:
        _replace(target / _RECEIPT, msgspec.json.encode(wanted) + b"\n", 0o644)
    if present == wanted:
        return Installed(source.name, str(target), "unchanged")
    return Installed(source.name, str(target), "updated" if present else "installed")


def _digest(path: Path) -> str:
    """Line ends do not count, since git may change them. What is no file matches nothing."""
    if not path.is_file():
        return "not a file"
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _replace(path: Path, content: bytes, mode: int) -> None:
    """The copy is writable, even where the installed package is not."""
    write_whole(path, content, mode & 0o777 | 0o200)


def front_matter(file: Path) -> str | None:
    try:
        text = read_text(file)
    except Unreadable as error:
        raise PitonError(f"{file}: {error.message}") from None
    found = re.match(r"---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", text, re.S | re.M)
    return found[1] if found else None


def _problems(fields: object, folder: str) -> Iterator[str]:
    if not isinstance(fields, dict):
        yield "its front matter must hold a name and a description."
        return
    for key in fields:
        if key not in _FIELDS:
            hint = did_you_mean(key, _FIELDS) or " Put it under `metadata`."
            yield f"{key!r} is not a field of a skill.{hint}"
    if str(fields.get("name")) != folder:
        yield f"its name must be that of its folder, {folder!r}."
    if problem := _name_problem(folder):
        yield problem
    description = fields.get("description")
    if not isinstance(description, str) or not 0 < len(description.strip()) <= _LONGEST_DESCRIPTION:
        yield f"it needs a description of 1 to {_LONGEST_DESCRIPTION:,} characters."
    if not isinstance(metadata := fields.get("metadata", {}), dict):
        yield "its metadata must be a mapping."
    elif metadata.get("shape", "prose") not in SHAPES:
        yield f"its shape must be one of {', '.join(SHAPES)}."


def _name_problem(name: str) -> str | None:
    if re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name) and name == name.lower()[:_LONGEST_NAME]:
        return None
    return (
        f"{name!r} cannot name a skill. Use up to {_LONGEST_NAME} lower-case letters and digits, "
        "with single hyphens between words."
    )
