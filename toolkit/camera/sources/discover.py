"""Opens a source by its name or path, or finds the connected ZED."""

from pathlib import Path

from toolkit.base.errors import ToolkitError
from toolkit.camera.sources import bag, sdk, usb
from toolkit.camera.sources.source import FrameSource, SourceSettings
from toolkit.camera.sources.video import VideoFile

OPTIONS = """The sources are:
  --source sdk                             a ZED through the ZED SDK
  --source usb[:NUMBER] --calib SN*.conf   a ZED as a plain USB camera
  --source FILE.svo                        a recording of the ZED SDK
  --source FILE.mp4 --calib FILE           a side-by-side video
  --source FILE.bag|FILE.mcap|FOLDER       a ROS 1 or ROS 2 bag
  --source simulator                       simulated scenes, to rehearse without a camera"""


def open_source(name: str | None, settings: SourceSettings) -> FrameSource:
    """The source that `name` stands for. None is a ZED through the SDK, or else through USB."""
    if name is not None and bag.is_bag(Path(name)):
        return bag.RosBag(Path(name), settings)
    if settings.topics:
        raise ToolkitError(f"Only a ROS bag has topics, and {name or 'a camera'} is none: leave out --topic.")
    if name is None:
        return _connected(settings)
    kind, _, device = name.partition(":")
    if name.lower() == "sdk":
        return sdk.SdkCamera(None, settings)
    if kind.lower() == "usb":
        if not device:
            return _only_usb_camera(settings, "")
        return usb.UsbCamera(
            int(device) if device.isdecimal() and len(device) < 4 else Path(device), settings
        )
    path = Path(name)
    if path.is_char_device():
        return usb.UsbCamera(path, settings)
    if not path.is_file():
        raise ToolkitError(f"{name} is neither a file nor the name of a source. {OPTIONS}")
    return (
        sdk.SdkCamera(path, settings)
        if path.suffix.lower() in sdk.SVO_SUFFIXES
        else VideoFile(path, settings)
    )


def _connected(settings: SourceSettings) -> FrameSource:
    try:
        listed = sdk.load_sdk().Camera.get_device_list()
    except ToolkitError:
        return _only_usb_camera(settings, "No ZED SDK (version 4 or later) is installed. ")
    if len(listed) > 1:
        raise ToolkitError(
            "Several ZEDs are connected: unplug the others, or choose one with --source usb:N."
        )
    return sdk.SdkCamera(None, settings) if listed else _only_usb_camera(settings, "The ZED SDK sees none. ")


def _only_usb_camera(settings: SourceSettings, remark: str) -> FrameSource:
    devices = usb.find_devices()
    if not devices:
        raise ToolkitError(f"No camera found: no ZED is on USB. {remark}{OPTIONS}")
    if len(devices) > 1:
        raise ToolkitError(f"Several ZEDs are connected: choose --source {' or '.join(map(str, devices))}.")
    return usb.UsbCamera(devices[0], settings)
