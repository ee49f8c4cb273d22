"""Drops a source's warm-up frames and corrupted ones."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.sources.source import Frame, FrameSource, Pace

_LIVE_WARM_UP = 15  # frames; white balance needs them even where the brightness is steady
_MAX_WARM_UP = 90
_MAX_CORRUPTED = 150
_STEADY = 0.02


class SoundFrames:
    """Iterates over a source's usable frames, and counts the others."""

    def __init__(self, source: FrameSource) -> None:
        self._source = source
        self.warm_up = 0
        self.corrupted = 0

    def __iter__(self) -> Iterator[Frame]:
        frames = self._intact()
        if self._source.pace is Pace.ON_DEMAND:
            return frames
        fewest = _LIVE_WARM_UP if self._source.pace is Pace.LIVE else 0
        earlier = next(frames, None)
        if earlier is None:
            return frames
        for later in frames:
            if self.warm_up >= fewest and (self.warm_up >= _MAX_WARM_UP or not _adjusting(earlier, later)):
                return chain([earlier, later], frames)
            self.warm_up += 1
            earlier = later
        return iter([earlier])

    def _intact(self) -> Iterator[Frame]:
        in_a_row = 0
        while (frame := self._source.read()) is not None:
            if not (is_corrupted(frame.left) or is_corrupted(frame.right)):
                in_a_row = 0
                yield frame
                continue
            self.corrupted += 1
            in_a_row += 1
            if in_a_row >= _MAX_CORRUPTED and self._source.pace is not Pace.RECORDED:
                raise ToolkitError(
                    f"{self._source.name} sends only blank or corrupted frames: uncover the lenses, and "
                    "use a USB 3 port and cable without a hub."
                )


def is_corrupted(view: Array) -> bool:
    """Whether a view is blank, or has rows that a lost USB transfer or a decoder filled in.

    Missing YUYV data turns pure green or magenta; decoders fill the end of a frame with grey or black.
    """
    rows = view[::4, ::16].astype(np.int16)
    flat = np.ptp(rows, axis=1).max(axis=1) <= 2
    red, green, blue = rows[:, 0].T
    garish = (np.minimum(red, blue) > green + 80) | ((np.maximum(red, blue) < 12) & (green > 100))
    filler = flat & (np.abs(rows[:, 0] - 128).max(axis=1) <= 3) | (rows.max(axis=(1, 2)) == 0)
    return bool(flat.all() or (flat & garish).any() or filler[-max(len(rows) // 25, 1) :].all())


def _adjusting(earlier: Frame, later: Frame) -> bool:
    """Whether two frames show one scene, at another brightness or in other colours."""
    first, second = (frame.left[::24, ::24].reshape(-1, 3).astype(np.float32) for frame in (earlier, later))
    if np.abs((second.mean(axis=0) + 1) / (first.mean(axis=0) + 1) - 1).max() < _STEADY:
        return False
    first, second = first[:, 1] - first[:, 1].mean(), second[:, 1] - second[:, 1].mean()
    return bool(first @ second >= 0.7 * np.sqrt((first @ first) * (second @ second)))
