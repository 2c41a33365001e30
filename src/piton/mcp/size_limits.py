"""Keeping each result small enough for a model's context."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

RESULT_BYTES = 48_000
# What the paged part of a result may take of that.
PAGE_BYTES = 24_000
ITEM_BYTES = 6_000
# Below these, a cut would take fields from a struct or members from a tuple.
_FEWEST_KEYS, _FEWEST_ITEMS, _FEWEST_CHARS = 40, 4, 200


class Page(msgspec.Struct, Generic[T]):
    items: list[T]
    total: int
    # The `offset` of the next page. None on the last.
    next_offset: int | None


class TextPage(msgspec.Struct):
    text: str
    offset: int
    size: int
    next_offset: int | None


def page(items: Sequence[T], offset: int, limit: int, each: int = ITEM_BYTES) -> Page[T]:
    taken = within_a_page(items[offset : offset + limit], each)
    end = offset + len(taken)
    return Page(taken, len(items), end if end < len(items) else None)


def within_a_page(items: Sequence[Any], each: int = ITEM_BYTES) -> list[Any]:
    """The first of these that fit, and always one. Each is cut down to about `each` bytes."""
    taken: list[Any] = []
    room = PAGE_BYTES
    for item in items:
        item = fitted(item, each)
        if (room := room - _size(item)) < 0 and taken:
            break
        taken.append(item)
    return taken


def text_page(text: str, offset: int) -> TextPage:
    def first(length: int) -> TextPage:
        end = offset + length
        return TextPage(text[offset:end], offset, len(text), end if end < len(text) else None)

    return largest(first)


def largest(read: Callable[[int], T]) -> T:
    """`read` of the greatest length whose JSON fits a page: an escape can take six bytes."""
    length = PAGE_BYTES * 2 // 3
    while _size(found := read(length)) > PAGE_BYTES and length > _FEWEST_CHARS:
        length //= 2
    return found


def fitted(value: Any, room: int = RESULT_BYTES) -> Any:
    """As plain data, with its longest strings and lists cut until it fits. It then says so."""
    whole = data = msgspec.to_builtins(value, enc_hook=str, str_keys=True)
    chars = room
    while _size(data) > room and chars > _FEWEST_CHARS:
        chars = chars * 2 // 3
        data = _cut(whole, chars, chars // 50)
    return data | {"shortened": True} if isinstance(data, dict) and data != whole else data


def _cut(value: Any, chars: int, items: int) -> Any:
    if isinstance(value, str) and len(value) > chars:
        return f"{value[:chars]}… [{len(value) - chars:,} more characters]"
    if isinstance(value, list | tuple):
        return [_cut(one, chars, items) for one in value[: max(items, _FEWEST_ITEMS)]]
    if isinstance(value, dict):
        kept = list(value)[: max(items, _FEWEST_KEYS)]
        return {key: _cut(value[key], chars, items) for key in kept}
    return value


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))
