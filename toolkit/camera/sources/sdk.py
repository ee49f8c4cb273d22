"""A ZED, or an SVO recording, through Stereolabs' SDK."""

import time
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig
from toolkit.camera.sources.source import Frame, Pace, SourceSettings

SVO_SUFFIXES = (".svo", ".svo2")
PATIENCE_S = 10.0  # for a camera that is rebooting or sends only corrupted frames
_DROPPED = ("CAMERA_REBOOTING", "CORRUPTED_FRAME")


def load_sdk() -> Any:
    try:
        sl = import_module("pyzed.sl")
    except ImportError as error:
        raise ToolkitError(
            f"The ZED SDK's Python API cannot be loaded ({error}). Install the SDK and run its "
            "get_python_api.py; the pyzed that pip finds is not Stereolabs'. A ZED also works without "
            "the SDK: --source usb."
        ) from error
    if not hasattr(sl.CameraConfiguration, "resolution"):
        raise ToolkitError("This ZED SDK is older than version 4: update it, or use --source usb.")
    return sl


class SdkCamera:
    """Gives the SDK's rectified views and calibration, or raw views if the given rig is raw."""

    def __init__(self, svo: Path | None, settings: SourceSettings) -> None:
        self.name = svo.name if svo else "ZED SDK"
        self.pace = Pace.RECORDED if svo else Pace.LIVE
        self.duration_s: float | None = None
        self._sl = sl = load_sdk()
        self._settings = settings
        init = sl.InitParameters()
        init.camera_resolution = getattr(sl.RESOLUTION, settings.mode.sdk_name)
        init.camera_fps = settings.mode.fps
        init.depth_mode = sl.DEPTH_MODE.NONE
        init.coordinate_units = sl.UNIT.METER
        init.camera_image_flip = sl.FLIP_MODE.OFF
        # Self-calibration would give every session another rig, and undo `bt calibrate`.
        init.camera_disable_self_calib = True
        init.sdk_verbose = 0
        if svo:
            settings.refuse_exposure(self.name)
            init.set_from_svo_file(str(svo))
            init.svo_real_time_mode = False
        self._camera, self._image = sl.Camera(), sl.Mat()
        try:
            self._check(self._camera.open(init), "open", "Check the cable or file, and close other programs.")
            information = self._camera.get_camera_information()
            self._rig = self._choose_rig(information)
            self._fps = information.camera_configuration.fps or settings.mode.fps
            if svo:
                self.duration_s = self._camera.get_svo_number_of_frames() / self._fps
            else:
                exposure = -1 if settings.exposure is None else settings.exposure
                self._camera.set_camera_settings(sl.VIDEO_SETTINGS.EXPOSURE, exposure)
        except ToolkitError:
            self.close()
            raise

    def read(self) -> Frame | None:
        sl, deadline = self._sl, time.monotonic() + PATIENCE_S
        while (code := self._camera.grab()).name in _DROPPED:
            if self.pace is Pace.LIVE:
                if time.monotonic() > deadline:
                    raise ToolkitError(f"The ZED keeps reporting {code.name}: check the cable and lenses.")
                time.sleep(0.01)
        if code.name == "END_OF_SVOFILE_REACHED":
            return None
        self._check(code, "get a frame from", "Was it unplugged?")
        ending = "_UNRECTIFIED" if self._rig.is_raw else ""
        left, right = self._view("LEFT" + ending), self._view("RIGHT" + ending)
        stamp_ns = self._camera.get_timestamp(sl.TIME_REFERENCE.IMAGE).get_nanoseconds()
        frame = Frame(left, right, self._rig)
        if stamp_ns:
            frame = replace(frame, time=datetime.fromtimestamp(stamp_ns / 1e9, UTC), stamped=True)
        if self.pace is Pace.RECORDED:
            return replace(frame, position_s=self._camera.get_svo_position() / self._fps)
        return replace(frame, exposure=self._setting("EXPOSURE"), gain=self._setting("GAIN"))

    def close(self) -> None:
        self._camera.close()

    def _choose_rig(self, information: Any) -> StereoRig:
        configuration, serial = information.camera_configuration, str(information.serial_number)
        size_wh = (configuration.resolution.width, configuration.resolution.height)
        self._settings.check_size(size_wh, self.name, self.pace)
        self._settings.check_serial(serial)
        calibration = configuration.calibration_parameters
        left, baseline_m = calibration.left_cam, calibration.get_camera_baseline()
        doffs_px = calibration.right_cam.cx - left.cx
        own = StereoRig(size_wh, left.fx, left.fy, left.cx, left.cy, baseline_m, doffs_px, serial=serial)
        if self._settings.rig is None or self._settings.rig.skipped_lenses:
            return own
        given = replace(self._settings.rig.for_size(size_wh), serial=serial)
        if not given.is_raw and abs(given.matrix("right") - own.matrix("right")).max() > 0.5:
            raise ToolkitError(
                f"The calibration does not describe the SDK's rectified views (focal length "
                f"{given.fx_px:.1f} against {own.fx_px:.1f} px): leave out --calib."
            )
        return given

    def _view(self, name: str) -> Array:
        code = self._camera.retrieve_image(self._image, getattr(self._sl.VIEW, name))
        self._check(code, "get an image from", "Was it unplugged?")
        # The conversion also copies the pixels out of the buffer, which the SDK uses again.
        view = cv2.cvtColor(self._image.get_data(), cv2.COLOR_BGRA2RGB)
        self._settings.check_size((view.shape[1], view.shape[0]), self.name, self.pace)
        return view

    def _setting(self, name: str) -> float | None:
        code, value = self._camera.get_camera_settings(getattr(self._sl.VIDEO_SETTINGS, name))
        return value if code.value == 0 else None

    def _check(self, code: Any, action: str, fix: str) -> None:
        """Negative codes are warnings."""
        if code.value > 0:
            subject = "the camera" if self.pace is Pace.LIVE else self.name
            raise ToolkitError(f"The ZED SDK cannot {action} {subject} ({code.name}). {fix}")
