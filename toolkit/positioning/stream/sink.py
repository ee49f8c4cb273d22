"""Hands updates to a recorder or viewer on another thread, so that neither holds up a control loop."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from toolkit.positioning.stream.update import Update


class Sink(Protocol):
    def add(self, update: Update) -> None: ...

    def close(self) -> None: ...


class Background:
    """A sink that gets every update of a recording, and those of a `live` source that it has time for."""

    def __init__(self, sink: Sink, live: bool) -> None:
        self._sink, self._live, self._worker = sink, live, ThreadPoolExecutor(1, "sink")
        self._busy: Future[None] | None = None

    def add(self, update: Update) -> None:
        if self._live and self._busy and not self._busy.done():
            return
        self._finish()
        self._busy = self._worker.submit(self._sink.add, update)

    def close(self) -> None:
        try:
            self._finish()
        finally:
            self._worker.shutdown()
            self._sink.close()

    def _finish(self) -> None:
        busy, self._busy = self._busy, None
        if busy:
            busy.result()
