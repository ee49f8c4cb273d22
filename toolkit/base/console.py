"""What the user sees: results on standard output, remarks and progress on standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")

_CONTROLS = {code: "?" for code in range(32) if chr(code) not in "\t\n"}


def printable(text: str) -> str:
    """`text` with a question mark for each byte of a name that is not UTF-8, or steers terminals."""
    return text.encode(errors="replace").decode().translate(_CONTROLS)


def counted(count: int, noun: str) -> str:
    """As in "1 pair" and "2 pairs"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def say(text: str) -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(content: Any) -> None:
    from toolkit.base.files import to_json

    say(to_json(content).decode())


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints cells as plain text, with a dash for None."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    grid = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        grid.add_row(*("-" if cell is None else printable(str(cell)) for cell in row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(grid)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yields `items` with a progress bar, or with a line every 15 s where there is no terminal."""
    import operator
    import time

    total = total or operator.length_hint(items) or None
    if sys.stderr.isatty():
        from rich import markup, progress
        from rich.console import Console

        console = Console(stderr=True)
        with progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total, description=markup.escape(printable(description)))
        return
    shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - shown > 15:
            note(f"{description}: {done} of {total or '?'}")
            shown = time.monotonic()
