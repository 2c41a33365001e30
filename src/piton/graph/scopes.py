"""The globs of `writes` and `reads`: which paths they cover, and whether two may share one.

A glob is relative to the workspace. `*` stays within a folder and matches dot files, `**` crosses
folders, and `{a,b}` lists alternatives. A name with no wildcard in it covers what is inside too.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import product

_WILD = frozenset("*?[\\")
# Past this many alternatives, braces are refused by validation.
MAX_ALTERNATIVES = 1000

Segments = tuple[str, ...]


def covers(globs: Iterable[str], path: str) -> bool:
    """Whether a path, relative to the workspace, is in scope."""
    return _matcher(tuple(globs))(path)


@lru_cache(maxsize=1 << 16)
def overlap(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Whether some path may be in both scopes. Errs towards true."""
    return any(_paths_overlap(*pair) for pair in product(_patterns(a), _patterns(b)))


def contains(outer: tuple[str, ...], inner: tuple[str, ...]) -> bool:
    """Whether every path in the `inner` scope is in the `outer` one. Errs towards false."""
    known = _patterns(outer)
    folders = [pattern[:-1] for pattern in known if pattern[-1] == "**"]
    return all(
        pattern in known
        or any(pattern[: len(folder)] == folder for folder in folders)
        or (_WILD.isdisjoint("".join(pattern)) and covers(outer, "/".join(pattern)))
        for pattern in _patterns(inner)
    ) and not any("${{" in glob for glob in inner)


def prefixes(globs: tuple[str, ...]) -> set[Segments]:
    """Each glob's path before its first wildcard. Scopes can only overlap along such a path."""
    found = set()
    for pattern in _patterns(globs):
        wild = (index for index, segment in enumerate(pattern) if _WILD & set(segment))
        found.add(tuple(part.casefold() for part in pattern[: next(wild, len(pattern))]))
    return found


def glob_problem(glob: str) -> str | None:
    """Why a glob cannot be a scope, as the rest of a sentence."""
    if glob.startswith(("/", "~/")) or ".." in glob.split("/"):
        return "is outside the workspace. Give a path relative to it."
    if glob.startswith("!"):
        return 'cannot exclude with "!". List what is in scope.'
    if _alternatives(glob) is None:
        return f"expands past the limit of {MAX_ALTERNATIVES:,} alternatives."
    return None


@lru_cache(maxsize=1024)
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    from wcmatch import glob

    patterns = ["/".join(pattern) for pattern in _patterns(globs)]
    if not patterns:
        return lambda path: False
    return glob.compile(
        patterns, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX, limit=0
    ).match


@lru_cache(maxsize=1 << 16)
def _patterns(globs: tuple[str, ...]) -> tuple[Segments, ...]:
    """A scope as patterns with no braces, in which each folder's contents are spelled out."""
    patterns: list[Segments] = []
    for written in globs:
        for glob in _alternatives(written) or [written]:
            segments = tuple(part for part in glob.split("/") if part not in ("", "."))
            spellings = [segments]
            if "[" in glob:
                # Folders such as `[id]` are common, and are meant as they are written.
                spellings.append(tuple(part.replace("[", "[[]") for part in segments))
            for spelling in spellings:
                if spelling:
                    patterns.append(spelling)
                if not spelling or glob.endswith("/") or not re.search(r"[*?]", spelling[-1]):
                    patterns.append((*spelling, "**"))
    return tuple(patterns)


def _alternatives(glob: str) -> list[str] | None:
    if "{" not in glob:
        return [glob]
    import bracex

    try:
        return bracex.expand(glob, keep_escapes=True, limit=MAX_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        return None


def _paths_overlap(a: Segments, b: Segments) -> bool:
    return _can_match(a, b, "**", _names_overlap)


@lru_cache(maxsize=1 << 16)
def _names_overlap(a: str, b: str) -> bool:
    return _can_match(_simplified(a), _simplified(b), "*", lambda x, y: x == y or "?" in (x, y))


def _simplified(segment: str) -> str:
    """A segment in lower case, with `[…]` and escapes widened to `*`."""
    return re.sub(r"\[.*\]|\\.?", "*", segment.casefold())


def _can_match(
    a: Segments | str, b: Segments | str, star: str, same: Callable[[str, str], bool]
) -> bool:
    """Whether some sequence matches both patterns. `star` matches any number of items."""
    if star not in a and star not in b:
        return len(a) == len(b) and all(map(same, a, b))
    # Pairs of positions, one in each pattern, that some common beginning reaches.
    reached, rest = {(0, 0)}, [(0, 0)]
    while rest:
        i, j = rest.pop()
        x, y = a[i] if i < len(a) else None, b[j] if j < len(b) else None
        if star in (x, y):
            steps = [(i + (x is not None), j), (i, j + (y is not None))]
        else:
            steps = [(i + 1, j + 1)] if x and y and same(x, y) else []
        rest += [step for step in steps if step not in reached]
        reached.update(steps)
    return (len(a), len(b)) in reached
