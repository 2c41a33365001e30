"""Two scrolling widgets that draw only the lines in view, so long lists stay fast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from piton.tui.text import Line

Edge = Literal["first", "earlier", "later", "last"]


class _Lines(ScrollView, can_focus=True):
    DEFAULT_CSS = "_Lines { overflow-x: hidden; scrollbar-gutter: stable; }"
    BINDINGS = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home,g", "jump(-1)"),
        Binding("end,G", "jump(1)"),
    ]

    @property
    def viewport(self) -> Size:
        return self.scrollable_content_region.size

    def _strip(self, line: Line, part: str | None = None) -> Strip:
        style = self.get_component_rich_style(part) if part else self.rich_style
        text = Text.assemble(line)
        strip = Strip(text.render(self.app.console)).apply_style(style)
        return strip.crop_extend(0, self.viewport.width, style)


class Rows(_Lines):
    """A list with a cursor. A row whose key is None is a heading, which the cursor passes over."""

    COMPONENT_CLASSES = {"rows--cursor"}

    def __init__(self, id: str, picked: Callable[[str], None]) -> None:
        """`picked` is called at once: a message could be overtaken by the next `show`."""
        super().__init__(id=id)
        self._picked = picked
        self.keys: Sequence[str | None] = ()
        self.cursor: str | None = None
        self._line: Callable[[int, int], Text] = lambda index, width: Text()

    def show(
        self, keys: Sequence[str | None], line: Callable[[int, int], Text], cursor: str | None
    ) -> None:
        """`line` makes the row of an index, for a width."""
        moved = cursor != self.cursor or len(keys) != len(self.keys)
        self.keys, self._line, self.cursor = keys, line, cursor
        self.virtual_size = Size(0, len(keys))
        if moved:
            self.call_after_refresh(self._reveal)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        if index >= len(self.keys):
            return self._strip("")
        chosen = self.cursor is not None and self.keys[index] == self.cursor
        return self._strip(
            self._line(index, self.viewport.width), "rows--cursor" if chosen else None
        )

    def action_move(self, by: int) -> None:
        if keys := [key for key in self.keys if key is not None]:
            at = keys.index(self.cursor) + by if self.cursor in keys else 0
            self.pick(keys[min(max(at, 0), len(keys) - 1)])

    def action_page(self, by: int) -> None:
        self.action_move(by * self.viewport.height)

    def action_jump(self, by: int) -> None:
        self.action_move(by * len(self.keys))

    def on_click(self, event: events.Click) -> None:
        if (place := event.get_content_offset(self)) is not None:
            index = place.y + self.scroll_offset.y
            if index < len(self.keys) and (key := self.keys[index]) is not None:
                self.pick(key)

    def on_resize(self) -> None:
        self.call_after_refresh(self._reveal)

    def pick(self, key: str) -> None:
        self.cursor = key
        self._reveal()
        self.refresh()
        self._picked(key)

    def _reveal(self) -> None:
        if self.cursor is not None and self.cursor in self.keys:
            around = Region(0, max(self.keys.index(self.cursor) - 1, 0), 1, 3)
            self.scroll_to_region(around, animate=False, immediate=True)


class Pager(_Lines):
    """Wrapped text. It may be one page of a file, so it reports a scroll past either end."""

    @dataclass
    class EdgeReached(Message):
        edge: Edge

    def __init__(self, lines: Sequence[Line] = (), id: str | None = None) -> None:
        super().__init__(id=id)
        self._lines = lines
        self._wrapped: list[Line] = []
        # Whether the end stays in view as the text or the window changes.
        self.at_end = False

    def show(self, lines: Sequence[Line], *, at_end: bool | None = None) -> None:
        """`at_end` goes to the end or to the start. None stays in place."""
        self._lines = lines
        if at_end is not None:
            self.at_end = at_end
            self.scroll_to(y=0, animate=False, immediate=True)
            self.at_end = at_end
        self._wrap()

    def on_resize(self) -> None:
        self._wrap()

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        return self._strip(self._wrapped[index] if index < len(self._wrapped) else "")

    def action_move(self, by: int) -> None:
        if self.scroll_offset.y == (self.max_scroll_y if by > 0 else 0):
            self.post_message(self.EdgeReached("later" if by > 0 else "earlier"))
        self.scroll_relative(y=by, animate=False, immediate=True)

    def action_page(self, by: int) -> None:
        self.action_move(by * max(self.viewport.height - 1, 1))

    def action_jump(self, by: int) -> None:
        self.scroll_to(y=self.max_scroll_y * (by > 0), animate=False, immediate=True)
        self.post_message(self.EdgeReached("last" if by > 0 else "first"))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.prevent_default().stop()
        self.action_move(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.prevent_default().stop()
        self.action_move(3)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.at_end = new_value >= self.max_scroll_y > 0

    def _wrap(self) -> None:
        width, at_end = max(self.viewport.width, 10), self.at_end
        self._wrapped = []
        for line in self._lines if self.viewport.width else ():
            if cell_len(str(line)) <= width:
                self._wrapped.append(line)
            else:
                self._wrapped += Text.assemble(line).wrap(self.app.console, width)
        self.virtual_size = Size(0, len(self._wrapped))
        if at_end:
            self.scroll_to(y=self.max_scroll_y, animate=False, immediate=True, force=True)
        self.at_end = at_end
        self.refresh()
