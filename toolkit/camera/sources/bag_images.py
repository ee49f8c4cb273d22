"""ROS's Image and CompressedImage messages as RGB."""

from typing import Any

import cv2

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError

# Each encoding's channels, and OpenCV's conversion from it. A name in 16 has twice the bytes.
_ENCODINGS: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8uc3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "8uc4": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8uc1": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
}


def decode(message: Any) -> Array | None:
    """(H, W, 3) RGB uint8, or None if this message is damaged. Of 16 bits, the top 8 are kept."""
    return _decompress(message) if hasattr(message, "format") else _unpack(message)


def _unpack(message: Any) -> Array | None:
    name = message.encoding.lower()
    depth = 2 if name.endswith("16") else 1
    if (known := name.removesuffix("16") + "8" * (depth - 1)) not in _ENCODINGS:
        raise ToolkitError(
            f"Its images are encoded as {message.encoding!r}: choose a topic in {', '.join(_ENCODINGS)}."
        )
    (channels, conversion), width, height = _ENCODINGS[known], message.width, message.height
    row_bytes = width * channels * depth
    if not 0 < row_bytes <= message.step or not 0 < height * message.step <= len(message.data):
        return None
    rows = message.data[: height * message.step].reshape(height, -1)[:, :row_bytes]
    pixels = rows.reshape(height, width, channels, depth)[..., 0 if message.is_bigendian else -1]
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def _decompress(message: Any) -> Array | None:
    """The format reads "jpeg", or like "bayer_rggb8; jpeg compressed bgr8": the original, then as stored."""
    original, _, stored = message.format.lower().partition(";")
    mosaic = original.startswith("bayer") and original in _ENCODINGS and "bgr" not in stored
    # A file stored from RGB has red and blue swapped.
    flags = cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR if "rgb" in stored else cv2.IMREAD_COLOR_RGB
    image = cv2.imdecode(message.data, flags | cv2.IMREAD_IGNORE_ORIENTATION) if len(message.data) else None
    return cv2.cvtColor(image, _ENCODINGS[original][1]) if mosaic and image is not None else image
