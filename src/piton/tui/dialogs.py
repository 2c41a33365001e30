"""The one dialog: what is about to be decided, a line to type on, and the ways to answer."""

from collections.abc import Iterable
from typing import NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from piton.control.views.display import plain
from piton.tui.text import Line
from piton.tui.widgets import Pager


class Answer(NamedTuple):
    button: str
    text: str


class Dialog(ModalScreen[Answer | None]):
    """With one button, Enter presses it. Among several, none is the default."""

    BINDINGS = [
        Binding("escape", "dismiss"),
        Binding("up", "scroll(-1)"),
        Binding("down", "scroll(1)"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(
        self,
        title: str,
        lines: Iterable[Line],
        *buttons: str,
        field: str = "Reason (optional)",
        text: str = "",
    ) -> None:
        super().__init__()
        self._heading, self._buttons = title, buttons
        self._lines = list(lines)
        self._pager = Pager(self._lines)
        self._field = Input(text, placeholder=field, compact=True, select_on_focus=False)
        self._field.display = bool(buttons)

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title = Content(plain(self._heading))
            box.styles.height = max(len(self._lines), 4) + 10
            yield self._pager
            yield self._field
            with Horizontal(id="buttons"):
                yield Static(Text(self._keys(), "dim"))
                for label in self._buttons:
                    yield Button(label, name=label, variant="primary", compact=True)

    def on_mount(self) -> None:
        (self._field if self._buttons else self._pager).focus()

    def on_input_submitted(self) -> None:
        if len(self._buttons) == 1:
            self._answer(self._buttons[0])
        else:
            self.focus_next()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self._answer(event.button.name or "")

    def action_scroll(self, by: int) -> None:
        self._pager.action_move(by)

    def action_page(self, by: int) -> None:
        self._pager.action_page(by)

    def _answer(self, button: str) -> None:
        if self.is_current:
            self.dismiss(Answer(button, self._field.value.strip()))

    def _keys(self) -> str:
        how = {0: "", 1: "Enter confirms · "}.get(len(self._buttons), "Tab picks an answer · ")
        return f"{how}Esc goes back · ↑↓ scroll"
