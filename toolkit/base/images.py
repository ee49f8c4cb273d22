"""Image and PFM files, and the colours and lettering of our pictures. Images are RGB."""

import re
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from toolkit.base.arrays import Array
from toolkit.base.console import printable
from toolkit.base.defaults import MAX_IMAGE_PIXELS
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_bytes, write_bytes

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_PFM_HEADER = re.compile(rb"(P[fF])\s+(\d{1,9})\s+(\d{1,9})\s+(-?)[\d.eE+-]+[ \r]*\n")


def _too_large(path: Path) -> ToolkitError:
    return ToolkitError(f"{path} has over {MAX_IMAGE_PIXELS // 10**6} million pixels: scale it down.")


def image_size_wh(path: Path) -> tuple[int, int]:
    """The size that `read_image` gives, from the header alone."""
    try:
        with Image.open(path) as image:
            width, height = image.size
            # PNG's own getexif decodes the pixels.
            turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except (OSError, ValueError, ImportError) as error:  # Ultralytics makes Pillow seek a plug-in
        cause = getattr(error, "strerror", None) or "it is cut short, or no image"
        raise ToolkitError(f"{path} cannot be read ({cause}): check the path, or copy it again.") from error
    if width * height > MAX_IMAGE_PIXELS:
        raise _too_large(path)
    return (height, width) if turned else (width, height)


def read_image(path: Path | str, unchanged: bool = False) -> Array:
    """(H, W, 3) RGB uint8, turned as EXIF says. `unchanged` keeps the depth and OpenCV's channels."""
    path = Path(path)
    image_size_wh(path)
    flags = cv2.IMREAD_UNCHANGED if unchanged else cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    try:
        image = cv2.imdecode(np.frombuffer(read_bytes(path), np.uint8), flags)
    except cv2.error:  # a header that claims a side of over a million pixels
        image = None
    if image is None:
        raise ToolkitError(f"{path} is truncated or damaged: copy or capture it again.")
    if unchanged or image.dtype == np.uint8:
        return image
    if image.dtype != np.uint16:
        raise ToolkitError(f"{path} holds {image.dtype} values: save it with 8 or 16 bits a channel.")
    # Cameras save 10 or 12 bits in 16, and the top eight alone would be all but black.
    brightest = int(image.max())
    bits = next(bits for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)
    return (image >> (bits - 8)).astype(np.uint8)


def encode_image(image: Array, suffix: str) -> bytes:
    """The file's bytes for an RGB or one-channel image."""
    stored = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return cv2.imencode(suffix, stored)[1].tobytes()


def write_image(path: Path, image: Array) -> None:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise ToolkitError(f"{path} is no name for a picture: end it in .png or .jpg.")
    write_bytes(path, encode_image(image, path.suffix))


def read_pfm(path: Path) -> Array:
    """(H, W) float32 with NaN for unknown. OpenCV's reader divides by the scale, which is wrong here."""
    content = read_bytes(path, 12 * MAX_IMAGE_PIXELS + 2**10)
    header = _PFM_HEADER.match(content)
    if header is None or not int(header[2]) * int(header[3]):
        raise ToolkitError(f"{path} is not a PFM file: check that it is the right one.")
    shape = (int(header[3]), int(header[2]), 3 if header[1] == b"PF" else 1)
    if shape[0] * shape[1] > MAX_IMAGE_PIXELS:
        raise _too_large(path)
    count = shape[0] * shape[1] * shape[2]
    if len(content) - header.end() < 4 * count:
        raise ToolkitError(f"{path} is truncated: copy it again.")
    values = np.frombuffer(content, "<f4" if header[4] else ">f4", count, header.end())
    upright = values.reshape(shape)[::-1, :, 0].astype(np.float32)
    upright[np.isinf(upright)] = np.nan
    return upright


def write_pfm(path: Path, values: Array) -> None:
    """Writes (H, W) values, with infinity for unknown as Middlebury does."""
    stored = np.where(np.isnan(values), np.inf, values)[::-1].astype("<f4")
    write_bytes(path, b"Pf\n%d %d\n-1\n" % values.shape[::-1] + stored.tobytes())


def colour_map(values: Array, low: float, high: float) -> Array:
    """(H, W) values as RGB, from blue at `low` to red at `high`, and black where unknown."""
    levels = np.clip(np.nan_to_num((values - low) * (255 / max(high - low, 1e-9))), 0, 255).astype(np.uint8)
    picture = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    picture[~np.isfinite(values)] = 0
    return picture


def put_label(
    image: Array,
    text: str,
    at_px: tuple[float, float],
    height_px: int = 18,
    colour: tuple[int, int, int] = (255, 255, 255),
) -> None:
    """Letters `text` on a dark plate whose top left corner is `at_px`, moved to fit into the image."""
    font, pad = cv2.FONT_HERSHEY_SIMPLEX, max(2, height_px // 4)
    scale, weight = height_px / 28, max(1, height_px // 12)
    text = printable(text)
    (width, height), below = cv2.getTextSize(text, font, scale, weight)
    x = int(max(0, min(at_px[0], image.shape[1] - width - 2 * pad)))
    y = int(max(0, min(at_px[1], image.shape[0] - height - below - 2 * pad)))
    image[y : y + height + below + 2 * pad, x : x + width + 2 * pad] //= 4
    cv2.putText(image, text, (x + pad, y + pad + height), font, scale, colour, weight, cv2.LINE_AA)
