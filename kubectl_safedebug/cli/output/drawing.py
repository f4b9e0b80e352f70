"""The parts that rich draws. They come back as lines, so that one writer still owns the terminal."""

import io
import os
import time
from collections.abc import Sequence

from rich.console import Console, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from kubectl_safedebug.cli.output.writer import Row
from kubectl_safedebug.model import STDERR, printable

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_NARROW = 16


def live_rows(rows: Sequence[Row], footer: str, *, color: bool) -> list[str]:
    try:
        width, height = os.get_terminal_size(STDERR)
    except OSError:
        return []
    grid = Table.grid(Column(), Column(no_wrap=True), Column(), Column(), padding=(0, 1))
    spinner = Text(_SPINNER[int(time.monotonic() * 10) % len(_SPINNER)], "cyan")
    for row in rows[: max((height or 24) - 3, 1)]:
        state: RenderableType = _cell(row.state)
        if row.fraction is not None:
            state = bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(1, row.fraction, width=20), _cell(row.state))
        grid.add_row(spinner, _cell(row.name, "bold"), state, _cell(row.elapsed, "dim"))
    return _lines([grid, *([_cell(footer, "dim")] if footer else [])], (width or 80) - 1, color)


def wrapped_table(cells: Sequence[Sequence[str]], width: int) -> list[str]:
    """The first row holds the headers."""
    grid = Table.grid(padding=(0, 2))
    for column in zip(*cells, strict=True):
        grid.add_column(no_wrap=max(map(len, column)) <= _NARROW, overflow="fold")
    for row in cells:
        grid.add_row(*map(Text, row))
    return _lines([grid], width, color=False)


def _cell(text: str, style: str = "") -> Text:
    return Text(" ".join(printable(text).split()), style, no_wrap=True, overflow="ellipsis")


def _lines(parts: Sequence[RenderableType], width: int, color: bool) -> list[str]:
    page = io.StringIO()
    console = Console(file=page, width=width, force_terminal=True, color_system="standard" if color else None)
    console.print(*parts, highlight=False)
    return [line.rstrip() for line in page.getvalue().splitlines()]
