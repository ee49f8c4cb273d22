"""Child processes that never outlive their parent, and what their death means. Standard library only."""

import os
import signal
import threading

MEMORY_FIX = "Close other programs, or lower --batch (which a resumed run may change) or --image-size."
_MEMORY_WORDS = ("out of memory", "can't allocate memory", "cannot allocate memory", "not enough memory")


def exit_with_parent() -> None:
    """Ends this process when its standard input, a pipe that the parent holds open, closes."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch reports it as a RuntimeError, in other words for each device."""
    return isinstance(error, MemoryError) or any(words in str(error).lower() for words in _MEMORY_WORDS)


def describe_exit(exit_code: int) -> str:
    """Why a child that left no message ended, to follow its name in a sentence."""
    if exit_code == -signal.SIGKILL:
        return f"was killed, which the system does when memory runs out. {MEMORY_FIX}"
    return f"ended with exit code {exit_code}; its own output says why."
