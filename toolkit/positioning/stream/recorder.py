"""A stream as an annotated video."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.base.staging import new_file
from toolkit.positioning.stream.picture import draw_update
from toolkit.positioning.stream.update import Update

_TICK_S = Fraction(1, 30000)
_LONGEST_STEP_S = 10.0  # a longer gap, or a step back, is the source's clock being set


@dataclass(frozen=True)
class _Kind:
    container: str
    codec: str
    options: dict[str, str]
    width_px: int = 4096
    least_step_s: float = 0.0


_H264 = {"preset": "veryfast", "crf": "22"}
KINDS = {
    ".mp4": _Kind("mp4", "libx264", _H264),
    ".mov": _Kind("mov", "libx264", _H264),
    ".mkv": _Kind("matroska", "libx264", _H264),
    ".webp": _Kind("webp", "libwebp", {"quality": "35"}, width_px=640, least_step_s=0.09),
}


class _NothingRecordedError(Exception):
    """Leaves the staging of an empty video."""


class Recorder:
    """Writes H.264 video, or a small looping WebP for a web page. The file appears whole, on closing.

    Each frame is shown at its capture time, so that dropped ones do not speed the video up.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in KINDS or path.is_dir():
            raise ToolkitError(f"{path} is no name for a video: end it in {', '.join(KINDS)}.")
        require("av", "record")
        import av

        self._av, self._path, self._kind = av, path, KINDS[path.suffix.lower()]
        self._file = ExitStack()
        staging = self._file.enter_context(new_file(path))
        options = {"loop": "0"} if self._kind.container == "webp" else {}
        self._container = av.open(str(staging), "w", self._kind.container, container_options=options)
        self._video: Any = None
        self._time_s = self._played_s = 0.0
        self._shown_s = -1.0

    def add(self, update: Update) -> None:
        if self._video is not None:
            step_s = update.time_s - self._time_s
            self._played_s += step_s if 0.001 < step_s < _LONGEST_STEP_S else 1 / 30
        self._time_s = update.time_s
        if self._played_s - self._shown_s < self._kind.least_step_s:
            return
        frame = self._av.VideoFrame.from_ndarray(draw_update(update, self._kind.width_px), "rgb24")
        frame.pts, frame.time_base, self._shown_s = round(self._played_s / _TICK_S), _TICK_S, self._played_s
        with self._writing():
            self._video = self._video or self._start(frame.width, frame.height)
            self._container.mux(self._video.encode(frame))

    def close(self) -> None:
        with suppress(_NothingRecordedError), self._file, self._writing(), self._container:
            if self._video is None:
                raise _NothingRecordedError
            self._container.mux(self._video.encode(None))

    def _start(self, width: int, height: int) -> Any:
        video: Any = self._container.add_stream(self._kind.codec, 30, dict(self._kind.options))
        video.width, video.height, video.pix_fmt = width, height, "yuv420p"
        video.time_base = video.codec_context.time_base = _TICK_S
        # FFmpeg converts by BT.601, whereas a player takes untagged HD video for BT.709.
        video.codec_context.colorspace = 6
        return video

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as error:
            raise ToolkitError(
                f"{self._path} cannot be written ({error.strerror}): free some space or choose another place."
            ) from error
