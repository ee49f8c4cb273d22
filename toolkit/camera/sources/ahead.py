"""Reads a source on a thread of its own, so that decoding overlaps with the work on the frame before."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from toolkit.base.errors import ToolkitError
from toolkit.camera.sources.source import Frame, FrameSource, Pace

SILENCE_S = 15.0  # longer than the ZED SDK's own patience
_AHEAD = 2  # frames of a recording
_CLOSING_S = 5.0


class Arrival(NamedTuple):
    """number counts every frame of the source. since_s is where latency starts, on `time.monotonic`."""

    number: int
    frame: Frame
    since_s: float


class ReadAhead:
    """Gives each frame of a recording in turn, and only the newest of a live source.

    The thread opens and closes the source too, since SQLite and camera drivers are tied to one thread.
    """

    name: str
    live: bool
    duration_s: float | None

    def __init__(self, open_source: Callable[[], FrameSource]) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[Arrival] = deque()
        self._source: FrameSource | None = None
        self._error: BaseException | None = None
        self._stopped = self._ended = False
        self._thread = threading.Thread(target=self._run, args=(open_source,), name="frames", daemon=True)
        self._thread.start()
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._source or self._ended)
        except KeyboardInterrupt:
            self.close()
            raise
        if self._source is None:
            assert self._error is not None
            raise self._error
        self.name, self.duration_s = self._source.name, self._source.duration_s
        self.live = self._source.pace is Pace.LIVE

    def take(self) -> Arrival | None:
        """The next frame, or None at the end. The source's error follows its last frame."""
        with self._changed:
            patience_s = SILENCE_S if self.live else None
            if not self._changed.wait_for(lambda: self._waiting or self._ended or self._stopped, patience_s):
                raise ToolkitError(f"{self.name} has sent no frame for {SILENCE_S:g} s: check the cable.")
            if self._stopped:
                return None
            if self._waiting:
                arrival = self._waiting.popleft()
                self._changed.notify_all()
                return arrival if self.live else arrival._replace(since_s=time.monotonic())
            if self._error is not None:
                raise self._error
            return None

    def newer(self) -> Arrival | None:
        """The frame that is waiting, if any."""
        with self._changed:
            return self.take() if self._waiting else None

    def close(self) -> None:
        with self._changed:
            self._stopped = True
            self._waiting.clear()
            self._changed.notify_all()
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSING_S)

    def _run(self, open_source: Callable[[], FrameSource]) -> None:
        try:
            with closing(open_source()) as source:
                with self._changed:
                    self._source = source
                    self._changed.notify_all()
                self._read(source)
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read(self, source: FrameSource) -> None:
        index = 0
        while not self._stopped and (frame := source.read()) is not None:
            age_s = time.time() - frame.time.timestamp()
            age_s = age_s if 0 < age_s < SILENCE_S else 0  # else the stamp is from another clock
            with self._changed:
                if source.pace is Pace.LIVE:
                    self._waiting.clear()
                self._waiting.append(Arrival(index, frame, time.monotonic() - age_s))
                self._changed.notify_all()
                self._changed.wait_for(lambda: len(self._waiting) < _AHEAD or self._stopped)
            index += 1
