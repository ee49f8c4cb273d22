"""The protocol of every frame source, and what they share."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from typing import Protocol, runtime_checkable

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig


@dataclass(frozen=True)
class Mode:
    """One of a ZED's video modes: the size of one view, and the SDK's name for it."""

    size_wh: tuple[int, int]
    fps: int
    sdk_name: str


MODES = {
    "2k": Mode((2208, 1242), 15, "HD2K"),
    "1080p": Mode((1920, 1080), 30, "HD1080"),
    "720p": Mode((1280, 720), 30, "HD720"),
    "vga": Mode((672, 376), 30, "VGA"),
}


class Pace(Enum):
    LIVE = "frames pass whether they are read or not"
    RECORDED = "frames wait, and carry the time of the recording"
    ON_DEMAND = "each frame is made when it is read, and shows a new scene"


@dataclass(frozen=True)
class SourceSettings:
    """What is asked of a source.

    resolution: a key of MODES. None is 1080p from a camera, and a recording's own.
    rig: the calibration, for a source that brings none or whose own has been corrected.
    exposure: percent of the frame time; None is automatic.
    topics: a ROS bag's left and right images, or one topic with both side by side.
    """

    resolution: str | None = None
    rig: StereoRig | None = None
    exposure: int | None = None
    topics: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.resolution is not None and self.resolution.lower() not in MODES:
            raise ToolkitError(f"There is no resolution {self.resolution!r}: choose {', '.join(MODES)}.")

    @property
    def mode(self) -> Mode:
        return MODES[(self.resolution or "1080p").lower()]

    def check_size(self, size_wh: tuple[int, int], name: str, pace: Pace) -> None:
        """Refuses views of another size than was asked for."""
        if size_wh == self.mode.size_wh or (pace is Pace.RECORDED and self.resolution is None):
            return
        fix = (
            "Leave out --resolution."
            if pace is Pace.RECORDED
            else "Use a USB 3 port and cable without a hub (a ZED Mini's plug fits one way up), "
            "or choose another --resolution."
        )
        raise ToolkitError(
            "{} gives a resolution of {}x{} for each view, not the {}x{} asked for. {}".format(
                name, *size_wh, *self.mode.size_wh, fix
            )
        )

    def check_serial(self, serial: str | None) -> None:
        """Refuses a calibration that is known to be another camera's."""
        if serial and self.rig and self.rig.serial and self.rig.serial != serial:
            raise ToolkitError(
                f"The calibration is that of camera {self.rig.serial}, but this is camera {serial}: "
                f"give SN{serial}.conf."
            )

    def refuse_exposure(self, name: str) -> None:
        if self.exposure is not None:
            raise ToolkitError(f"The exposure of {name} cannot be set: only a live ZED SDK source can.")


@dataclass(frozen=True, eq=False)
class Frame:
    """Two (H, W, 3) RGB uint8 views as the source gives them: raw where the rig is raw.

    position_s: seconds into a recording. stamped: `time` is the camera's own, and not that of reading.
    exposure, gain: in the source's units; None if unknown.
    """

    left: Array
    right: Array
    rig: StereoRig
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    position_s: float | None = None
    exposure: float | None = None
    gain: float | None = None
    stamped: bool = False

    @property
    def time_s(self) -> float:
        """When it was captured: Unix time, or seconds into a recording that has no clock."""
        return self.time.timestamp() if self.stamped or self.position_s is None else self.position_s


@runtime_checkable
class FrameSource(Protocol):
    """An open source. duration_s is known only for recordings."""

    name: str
    pace: Pace
    duration_s: float | None

    def read(self) -> Frame | None:
        """The next frame, or None at the end of a recording. A lost camera is a ToolkitError."""

    def close(self) -> None: ...
