"""A ZED as a plain USB camera: raw views side by side, with no SDK and no CUDA."""

import os
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import cv2

from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_text
from toolkit.camera.calibration import read_calibration
from toolkit.camera.rig import StereoRig
from toolkit.camera.sources.source import Frame, Pace, SourceSettings
from toolkit.camera.sources.video import views_of

SYSFS = Path("/sys")
_STEREOLABS = "2b03"
_READ_ATTEMPTS = 3


class UsbCamera:
    """`device` is OpenCV's camera number, a path such as /dev/video2, or a video file to rehearse with."""

    pace = Pace.LIVE
    duration_s: float | None = None

    def __init__(self, device: int | Path, settings: SourceSettings) -> None:
        self.name = f"USB camera {device}"
        settings.refuse_exposure(self.name)
        serial = connected_serial()
        settings.check_serial(serial)
        rig = (settings.rig or _factory_rig(serial)).for_size(settings.mode.size_wh)
        if rig.skipped_lenses:
            raise ToolkitError("A ZED on plain USB gives raw images: leave out --rectified.")
        self._rig, self._settings = replace(rig, serial=rig.serial or serial), settings
        if isinstance(device, int):
            self._camera = cv2.VideoCapture(device)
        elif device.exists():
            backend = cv2.CAP_V4L2 if device.is_char_device() else cv2.CAP_FFMPEG
            self._camera = cv2.VideoCapture(str(device.resolve()), backend)
        else:
            raise ToolkitError(f"There is no {device}: plug the camera in, or check the path.")
        if not self._camera.isOpened():
            raise ToolkitError(
                f"{self.name} cannot be opened: plug it in, close other programs that use it, and on Linux "
                "join the group 'video'."
            )
        width, height = settings.mode.size_wh
        self._camera.set(cv2.CAP_PROP_FRAME_WIDTH, 2 * width)
        self._camera.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        self._camera.set(cv2.CAP_PROP_FPS, settings.mode.fps)
        # A longer queue would hand out frames from before the key press.
        self._camera.set(cv2.CAP_PROP_BUFFERSIZE, 1)
        self._rehearsing = isinstance(device, Path) and device.is_file()
        self._due_s = 0.0

    def read(self) -> Frame:
        if self._rehearsing:  # a file would otherwise run faster than any camera
            time.sleep(max(self._due_s - time.monotonic(), 0))
            self._due_s = time.monotonic() + 1 / self._settings.mode.fps
        for _ in range(_READ_ATTEMPTS):
            grabbed, arrived = self._camera.grab(), datetime.now(UTC)
            if grabbed and (frame_bgr := self._camera.retrieve()[1]) is not None:
                left, right = views_of(frame_bgr, self.name, self._settings, self.pace)
                exposure, gain = self._setting(cv2.CAP_PROP_EXPOSURE), self._setting(cv2.CAP_PROP_GAIN)
                return Frame(left, right, self._rig, arrived, exposure=exposure, gain=gain)
        raise ToolkitError(f"{self.name} has stopped sending frames: was it unplugged? Check the cable.")

    def close(self) -> None:
        self._camera.release()

    def _setting(self, which: int) -> float | None:
        """OpenCV answers 0 or -1 for a control that the driver lacks."""
        value: float = self._camera.get(which)
        return None if value in (0, -1) else value


def find_devices() -> list[Path]:
    """The video nodes of connected ZEDs, on Linux. A camera's second node carries only metadata."""
    nodes = sorted((SYSFS / "class/video4linux").glob("video*"))
    return [
        Path("/dev") / node.name
        for node in nodes
        if _attribute(node / "device/../idVendor") == _STEREOLABS and _attribute(node / "index") == "0"
    ]


def connected_serial() -> str | None:
    """The serial number of the only connected ZED, which its motion sensor's USB device states."""
    devices = (SYSFS / "bus/usb/devices").glob("*")
    serials = {_attribute(d / "serial") for d in devices if _attribute(d / "idVendor") == _STEREOLABS}
    numbers = [serial for serial in serials if serial.isdecimal() and int(serial)]
    return str(int(numbers[0])) if len(numbers) == 1 and len(find_devices()) == 1 else None


def _attribute(path: Path) -> str:
    return read_text(path).strip() if path.is_file() else ""


def _factory_rig(serial: str | None) -> StereoRig:
    folders = [Path.cwd(), Path("/usr/local/zed/settings"), Path.home() / "zed" / "settings"]
    if "PROGRAMDATA" in os.environ:
        folders.append(Path(os.environ["PROGRAMDATA"]) / "Stereolabs" / "settings")
    for folder in folders:
        if serial and (folder / f"SN{serial}.conf").is_file():
            return read_calibration(folder / f"SN{serial}.conf")
    number = serial or "<serial number>"
    raise ToolkitError(
        f"A ZED on plain USB needs its factory calibration. Download SN{number}.conf from "
        f"https://calib.stereolabs.com/?SN={number} and give it with --calib."
    )
