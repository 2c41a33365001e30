"""Read a project's instructions for agents, such as AGENTS.md."""

from pathlib import Path

from piton.agents.protocol import AgentError, Request

FILES = ("AGENTS.md", "CLAUDE.md")
MAX_BYTES = 256 << 10


def folders_down_to(root: Path, cwd: Path) -> list[Path]:
    """From the top of the repository, or else of the workspace, to the working folder."""
    root, cwd = root.resolve(), cwd.resolve()
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return [top, *(folder for folder in (*reversed(cwd.parents), cwd) if top in folder.parents)]


def read(request: Request, names: tuple[str, ...] = FILES, native: tuple[str, ...] = ()) -> str:
    """The project's instruction files, from the repository's top down to the working folder.

    From each folder, the first of `names` that exists is read. A file in `native` is left out,
    since the agent's program reads it by itself.
    """
    folders = folders_down_to(request.root, request.cwd)
    root, parts = folders[0], []
    for folder in folders:
        name = next((name for name in names if _inside(folder / name, root)), None)
        if name and name not in native:
            parts += _with_imports(folder / name, root, set())
    return "\n\n".join(parts)


def _inside(path: Path, root: Path) -> bool:
    # A link must not send a file from elsewhere on the machine to a provider.
    try:
        return path.is_file() and path.resolve().is_relative_to(root)
    except OSError:
        return False


def _with_imports(path: Path, root: Path, seen: set[Path]) -> list[str]:
    """A file and those it names as `@path`. Many a CLAUDE.md holds only `@AGENTS.md`."""
    path = path.resolve()
    if path in seen:
        return []
    seen.add(path)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES).decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise AgentError("start", f"{path} cannot be read: {error.strerror}.") from None
    parts = [f"The project's instructions, from {path.relative_to(root)}:\n\n{text.strip()}"]
    for word in text.split():
        if word.startswith("@") and _inside(named := path.parent / word[1:].rstrip(".,"), root):
            parts += _with_imports(named, root, seen)
    return parts


def before_prompt(request: Request) -> str:
    """The instructions and then the prompt, for a program that takes no system prompt."""
    found = read(request)
    return f"{found}\n\n---\n\n{request.prompt}" if found else request.prompt
