"""`toolkit.stream`: from a source's frames to tracked branches."""

import time
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from toolkit.base.errors import ToolkitError
from toolkit.camera.alignment import PairError
from toolkit.camera.calibration import read_calibration
from toolkit.camera.rig import StereoRig, zed_mini
from toolkit.camera.sources.ahead import Arrival, ReadAhead
from toolkit.camera.sources.discover import open_source
from toolkit.camera.sources.source import Frame, FrameSource, SourceSettings
from toolkit.positioning.locator import Locator
from toolkit.positioning.stream.update import Update
from toolkit.positioning.tracking.tracker import Tracker, warm_up

_USUAL_STEP_S = 1 / 30


class Stream:
    """An iterator of `Update`s. Closing it, leaving its `with` block or dropping it frees the source.

    A lost camera is a ToolkitError, and so is a stream that ends without one usable frame.

    Attributes:
        name: the source's. live: whether frames are dropped to stay current.
        duration_s: of a recording, if it states one.
    """

    def __init__(self, frames: ReadAhead, locator: Locator, rectified: bool, count: int | None) -> None:
        self.name, self.live, self.duration_s = frames.name, frames.live, frames.duration_s
        self._frames, self._locator, self._rectified, self._count = frames, locator, rectified, count
        self._finalizer = weakref.finalize(self, frames.close)
        self._tracker = Tracker(locator)
        self._last: Update | None = None
        self._clock_s, self._given, self._usable = 0.0, 0, 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Update:
        if not self._finalizer.alive:
            raise StopIteration
        try:
            if self._given != self._count and (arrival := self._frames.take()):
                if self.live and self._last is None:  # or the first update would be seconds old
                    self._adopt_rig(arrival.frame)
                    warm_up(self._locator, arrival.frame.left, arrival.frame.right)
                    arrival = self._frames.newer() or arrival
                return self._track(arrival)
            if self._last is None:
                raise ToolkitError(f"{self.name} has no frame that can be read: is it cut short?")
            if not self._usable:
                raise ToolkitError(f"No frame of {self.name} can be used. {self._last.problem}")
            raise StopIteration
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the source, and ends the iteration."""
        self._finalizer()

    def _adopt_rig(self, frame: Frame) -> None:
        self._locator.rig = frame.rig.as_rectified() if self._rectified else frame.rig

    def _track(self, arrival: Arrival) -> Update:
        frame, last, problem = arrival.frame, self._last, None
        self._adopt_rig(frame)
        # The tracker's clock runs on where a camera's is set back or stands still.
        self._clock_s += frame.time_s - last.time_s if last and frame.time_s > last.time_s else _USUAL_STEP_S
        try:
            branches = self._tracker(frame.left, frame.right, self._clock_s)
        except PairError as error:
            branches, problem = self._tracker.lose_all(), str(error)
        self._given, self._usable = self._given + 1, self._usable + (problem is None)
        self._last = Update(
            frame=arrival.number,
            time_s=frame.time_s,
            latency_ms=1000 * (time.monotonic() - arrival.since_s),
            dropped=arrival.number - (last.frame + 1 if last else 0),
            problem=problem,
            branches=branches,
            left=frame.left,
            right=frame.right,
            rig=self._locator.rig,
            to_tool=self._locator.to_tool,
        )
        return self._last


def stream(
    source: str | Path | FrameSource | None = None,
    calib: StereoRig | str | Path | None = None,
    *,
    rectified: bool = False,
    resolution: str | None = None,
    exposure: int | None = None,
    topics: Sequence[str] = (),
    count: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Stream:
    """Tracks the branches in a source: each frame of a recording, and the newest of a camera.

    Args:
        source: as for `bt stream`, or a `FrameSource` of your own. None is the connected ZED.
        calib: a rig or its file, for a source that brings none.
        rectified: the images are rectified, though the calibration has lens distortion.
        resolution, exposure, topics: as in `SourceSettings`.
        count: end after this many updates. seed: of the simulator's flight.
        options: `Locator`'s keywords, such as `seg`, `reach_m` and `to_tool`.
    """
    if count is not None and count < 1:
        raise ToolkitError(f"The count must be at least 1, not {count}.")
    rig = read_calibration(calib) if isinstance(calib, str | Path) else calib
    # Made first, so that a wrong option or a slow model keeps no camera waiting. Each frame brings its rig.
    locator = Locator(rig or zed_mini(), rectified=rectified, **options)
    _ = locator.segmentor
    named = (topics,) if isinstance(topics, str) else tuple(topics)
    settings = SourceSettings(resolution, locator.rig if rig else None, exposure, named)
    return Stream(ReadAhead(partial(_open, source, settings, seed, count)), locator, rectified, count)


def _open(
    source: str | Path | FrameSource | None, settings: SourceSettings, seed: int, count: int | None
) -> FrameSource:
    if isinstance(source, str) and source.lower() == "simulator":
        from toolkit.datasets.capture.simulated import SimulatedFlight

        return SimulatedFlight(settings, seed, count)
    if source is None or isinstance(source, str | Path):
        return open_source(None if source is None else str(source), settings)
    if not isinstance(source, FrameSource):
        raise ToolkitError(f"{source!r} is no source: give a name such as 'usb:0', a path or a FrameSource.")
    if settings != SourceSettings():
        raise ToolkitError("A FrameSource is open already, and its frames carry their rig: give it alone.")
    return source
