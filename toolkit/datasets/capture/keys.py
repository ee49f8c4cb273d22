"""The operator's keys, and how they are read from a terminal or a pipe without waiting."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum

HELP = "Space or Enter takes a shot, K keeps a flagged one, Q ends."


class Key(Enum):
    SHOOT = "shoot"
    KEEP = "keep"
    QUIT = "quit"
    END_OF_INPUT = "end of input"


KEYS = {" ": Key.SHOOT, "\n": Key.SHOOT, "\r": Key.SHOOT, "k": Key.KEEP, "q": Key.QUIT}

Keyboard = Callable[[], Key | None]

if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def terminal_keys() -> Iterator[Keyboard]:
        yield lambda: KEYS.get(msvcrt.getwch().lower()) if msvcrt.kbhit() else None

else:
    import select
    import termios
    import tty

    @contextmanager
    def terminal_keys() -> Iterator[Keyboard]:
        """Yields a function that gives the next key, if one was pressed. Keys need no Enter."""
        # A background job that touched the terminal would be stopped.
        if os.isatty(0) and not _in_foreground():
            yield lambda: Key.END_OF_INPUT
            return
        saved = termios.tcgetattr(0) if os.isatty(0) else None
        try:
            if saved:
                tty.setcbreak(0)
            yield _next_key
        finally:
            if saved:
                termios.tcsetattr(0, termios.TCSAFLUSH, saved)

    def _in_foreground() -> bool:
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:  # not our controlling terminal, so no job control applies
            return True

    def _next_key() -> Key | None:
        try:
            if not select.select([0], [], [], 0)[0]:
                return None
            pressed = os.read(0, 1)
        except OSError:
            return Key.END_OF_INPUT
        return KEYS.get(chr(pressed[0]).lower()) if pressed else Key.END_OF_INPUT
