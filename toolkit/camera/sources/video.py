"""A video file whose frames hold both views side by side."""

import math
from pathlib import Path

import cv2

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import split_frame
from toolkit.camera.sources.source import Frame, Pace, SourceSettings

_USUAL_FPS = 30.0
_MAX_UNREADABLE = 30


class VideoFile:
    pace = Pace.RECORDED

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        self.name = path.name
        if settings.rig is None:
            raise ToolkitError(f"{path} holds no calibration: give the camera's with --calib.")
        settings.refuse_exposure(self.name)
        self._rig, self._settings = settings.rig, settings
        self._video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        if not self._video.isOpened():
            raise ToolkitError(f"{path} is no video that OpenCV can read: is it cut short, or another file?")
        fps, count = self._video.get(cv2.CAP_PROP_FPS), self._video.get(cv2.CAP_PROP_FRAME_COUNT)
        self._fps: float = fps if fps > 0 else _USUAL_FPS
        self._position_s = -1 / self._fps
        self.duration_s: float | None = count / self._fps if count > 0 else None

    def read(self) -> Frame | None:
        # OpenCV reports a frame that it cannot decode just as it reports the end.
        for _ in range(_MAX_UNREADABLE):
            got, frame_bgr = self._video.read()
            # A recorder that dropped frames leaves gaps, which only the file's own times show.
            stated_s = self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000 if got else -math.inf
            self._position_s = stated_s if stated_s > self._position_s else self._position_s + 1 / self._fps
            if got:
                left, right = views_of(frame_bgr, self.name, self._settings, self.pace)
                rig = self._rig.for_size((left.shape[1], left.shape[0]))
                return Frame(left, right, rig, position_s=self._position_s)
        return None

    def close(self) -> None:
        self._video.release()


def views_of(frame_bgr: Array, name: str, settings: SourceSettings, pace: Pace) -> tuple[Array, Array]:
    """The RGB views in one of OpenCV's frames, which must be of the size asked for."""
    settings.check_size((frame_bgr.shape[1] // 2, frame_bgr.shape[0]), name, pace)
    return split_frame(cv2.cvtColor(frame_bgr, cv2.COLOR_BGR2RGB), f"A frame of {name}")
