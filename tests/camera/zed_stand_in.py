"""The part of `pyzed.sl` that we use, with its traps: BGRA in one reused buffer, and millimetres.

Every name here is in Stereolabs' sl.pyx for SDK 5.4: look a new one up there.
`script` says what the camera does.
"""

from enum import Enum
from types import SimpleNamespace

import cv2
import numpy as np

ERROR_CODE = Enum(
    "ERROR_CODE",
    {
        "POTENTIAL_CALIBRATION_ISSUE": -5,
        "CORRUPTED_FRAME": -2,
        "CAMERA_REBOOTING": -1,
        "SUCCESS": 0,
        "CAMERA_NOT_DETECTED": 4,
        "END_OF_SVOFILE_REACHED": 13,
    },
)
RESOLUTION = Enum("RESOLUTION", "HD2K HD1080 HD720 VGA")
DEPTH_MODE = Enum("DEPTH_MODE", "NONE")
UNIT = Enum("UNIT", "MILLIMETER METER")
FLIP_MODE = Enum("FLIP_MODE", "OFF AUTO")
VIEW = Enum("VIEW", "LEFT RIGHT LEFT_UNRECTIFIED RIGHT_UNRECTIFIED")
VIDEO_SETTINGS = Enum("VIDEO_SETTINGS", "EXPOSURE GAIN")
TIME_REFERENCE = Enum("TIME_REFERENCE", "IMAGE")

script = SimpleNamespace(grabs=[], opens="SUCCESS", init=None, closed=False, exposure=None)


class InitParameters:
    __slots__ = (
        "_svo",
        "camera_disable_self_calib",
        "camera_fps",
        "camera_image_flip",
        "camera_resolution",
        "coordinate_units",
        "depth_mode",
        "sdk_verbose",
        "svo_real_time_mode",
    )

    def __init__(self):
        self.coordinate_units, self.camera_image_flip, self._svo = UNIT.MILLIMETER, FLIP_MODE.AUTO, None

    def set_from_svo_file(self, path):
        assert isinstance(path, str)
        self._svo = path


class Mat:
    def __init__(self):
        self._data = np.zeros((376, 672, 4), np.uint8)

    def get_data(self):
        return self._data


class Timestamp:
    def get_nanoseconds(self):
        return 1_700_000_000_250_000_000


class Resolution:
    width, height = 672, 376


class CameraParameters:
    fx, fy, cx, cy = 350.0, 350.0, 330.0, 190.0


class CalibrationParameters:
    left_cam = right_cam = CameraParameters()

    def get_camera_baseline(self):
        return 0.063 if script.init.coordinate_units is UNIT.METER else 63.0


class CameraConfiguration:
    resolution, fps, calibration_parameters = Resolution(), 30.0, CalibrationParameters()


class CameraInformation:
    serial_number, camera_configuration = 10027514, CameraConfiguration()


class Camera:
    @staticmethod
    def get_device_list():
        return [object()]

    def open(self, init):
        script.init, self._position = init, -1
        return ERROR_CODE[script.opens]

    def close(self):
        script.closed = True

    def grab(self):
        self._position += 1
        if self._position < len(script.grabs):
            return ERROR_CODE[script.grabs[self._position][0]]
        return ERROR_CODE.END_OF_SVOFILE_REACHED if script.init._svo else ERROR_CODE.CAMERA_NOT_DETECTED

    def retrieve_image(self, mat, view):
        image = script.grabs[self._position][1][view.name.startswith("RIGHT")]
        mat._data[:] = cv2.cvtColor(image[::-1] if "UNRECTIFIED" in view.name else image, cv2.COLOR_RGB2BGRA)
        return ERROR_CODE.SUCCESS

    def get_camera_information(self):
        return CameraInformation()

    def get_timestamp(self, reference):
        return Timestamp()

    def get_svo_position(self):
        return self._position

    def get_svo_number_of_frames(self):
        return len(script.grabs)

    def set_camera_settings(self, setting, value):
        script.exposure = value
        return ERROR_CODE.SUCCESS

    def get_camera_settings(self, setting):
        return ERROR_CODE.SUCCESS, 42 if setting is VIDEO_SETTINGS.EXPOSURE else 7
