"""PNG masks: black and white, a colour for each class, or a grey level for each object."""

import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from toolkit.annotations.classes import NO_CLASS
from toolkit.annotations.names import files_under, split_of
from toolkit.annotations.outline import Outline
from toolkit.annotations.reading import Reading, class_name
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_text
from toolkit.base.images import read_image

_MAX_EDGE_PIXELS = 8_000_000
_MASK_FOLDER = re.compile(r"mask|label|segmentation|annotation|instance|^gt$", re.IGNORECASE)
_OBJECT_FOLDER = re.compile(r"object|instance", re.IGNORECASE)
_MASK_WORD = re.compile(r"^mask[-_]|[-_.](mask|labels?|seg|gt|instances?)$", re.IGNORECASE)
_VOC_BORDER = 0xE0E0C0


def mask_files(folder: Path) -> list[Path]:
    """The PNG files in folders named for masks, else those named as masks, else all."""
    paths = list(map(Path, files_under(folder, (".png",))))
    filed = [p for p in paths if any(map(_MASK_FOLDER.search, p.relative_to(folder).parts[:-1]))]
    # CVAT and VOC hold each image twice, and only the class masks have names for their colours.
    by_class = [path for path in filed if "SegmentationClass" in path.parts]
    return by_class or filed or [path for path in paths if _MASK_WORD.search(path.stem)] or paths


def read(paths: list[Path], reading: Reading) -> None:
    if reading.finder:
        reading.finder.exclude(paths)
    for path in track(paths, "Reading masks"):
        values, coloured = _values(path)
        sheet = reading.sheet(
            path, _MASK_WORD.sub("", path.stem), values.shape[::-1], subset=path.parent.name
        )
        sheet.name = sheet.path.name if sheet.path else sheet.name
        sheet.split = split_of(path.parent.name, path.absolute().parent.parent.name)
        if _is_soft(values):
            if coloured or ((values > 0) & (values < values.max())).mean() > 0.5:
                raise _no_mask(path)
            values = (values > values.max() // 2).astype(np.int32)
            sheet.note("has soft edges, so it is cut at half its brightest value")
        if _is_on_white(values, coloured):
            values = np.where(values == values.max(), 0, np.maximum(values, 1))
            sheet.note("is mostly white, which is read as the background")
        meaning = reading.mask_values
        if meaning is None:
            by_object = _OBJECT_FOLDER.search(path.parent.name + path.stem)
            meaning = "instances" if by_object or not (coloured or _is_two_tone(values)) else "classes"
            if not (by_object or coloured) and meaning == "instances":
                sheet.note("each grey level is read as one object; with --map 1=branch it is a class")
        for sheet.region, outline in _outlines(path, values, coloured, meaning, reading.mask_values is None):
            sheet.add(outline)
        sheet.region = ""


def _no_mask(path: Path) -> ToolkitError:
    return ToolkitError(f"{path} looks like a photo, not a mask: give the labels instead.")


def _values(path: Path) -> tuple[Array, bool]:
    """(H, W) grey levels or 0xRRGGBB, with 0 for the background, and whether they are colours."""
    image = read_image(path, unchanged=True)
    if np.count_nonzero(image[:, 1:] != image[:, :-1]) > _MAX_EDGE_PIXELS * image[0, 0].size:
        raise _no_mask(path)  # before sorting its pixels takes gigabytes
    if image.ndim == 2:
        return image.astype(np.int32), False
    blue, green, red = (image[..., channel].astype(np.int32) for channel in range(3))
    coloured = bool((red != green).any() or (green != blue).any())
    shift = 8 * (image.itemsize - 1)
    values = (red >> shift << 16) | (green >> shift << 8) | (blue >> shift) if coloured else red
    if image.shape[2] == 4 and image[..., 3].min() < image[..., 3].max():
        opaque = image[..., 3] > image[..., 3].max() // 2
        return (values * opaque, coloured) if values[opaque].any() else (opaque.astype(np.int32), False)
    return values, coloured


def _is_on_white(values: Array, coloured: bool) -> bool:
    white = values == (0xFFFFFF if coloured else 255)
    rim = np.concatenate((white[0], white[-1], white[:, 0], white[:, -1]))
    return bool(white.mean() > 0.5 and rim.mean() > 0.75)


def _is_two_tone(values: Array) -> bool:
    return not ((values > 0) & (values < values.max())).any()


def _is_soft(values: Array) -> bool:
    """Whether values change from pixel to pixel, as in a blurred mask, rather than from object to object."""
    between = (values > 0) & (values < values.max())
    if len(np.unique(values[between])) < 8:
        return False
    inner = values[1:-1, 1:-1]
    neighbours = (values[1:-1, 2:], values[1:-1, :-2], values[2:, 1:-1], values[:-2, 1:-1])
    differing = np.sum([(other != inner) & (other > 0) for other in neighbours], axis=0)
    return bool((differing[between[1:-1, 1:-1]] >= 2).mean() > 0.3)


def _colour_names(mask: Path) -> dict[int, str]:
    """From the labelmap.txt that CVAT writes, whose rows are name:r,g,b::."""
    listing = mask.absolute().parent.parent / "labelmap.txt"
    rows = re.findall(r"^([^#:\n]+):(\d+),(\d+),(\d+)", read_text(listing) if listing.is_file() else "", re.M)
    return {int(red) << 16 | int(green) << 8 | int(blue): class_name(name) for name, red, green, blue in rows}


def _palette(mask: Path) -> list[int]:
    """An indexed image's colours, whose order is that of its objects."""
    with Image.open(mask) as image:
        return (np.array(image.getpalette() or [], int).reshape(-1, 3) @ (1 << 16, 1 << 8, 1)).tolist()


def _outlines(
    path: Path, values: Array, coloured: bool, meaning: str, guessed: bool
) -> Iterator[tuple[str, Outline]]:
    rows, columns = np.nonzero(values)
    order = np.argsort(values[rows, columns], kind="stable")
    levels, starts = np.unique(values[rows, columns][order], return_index=True)
    pixels = dict(zip(levels.tolist(), np.split(order, starts[1:]), strict=False))
    names = _colour_names(path) if coloured else {}
    for level in dict.fromkeys([*filter(pixels.__contains__, _palette(path) if coloured else ()), *pixels]):
        members = pixels[level]
        if level == _VOC_BORDER or names.get(level) == "background":
            continue
        left, top = columns[members].min(), rows[members].min()
        window = (values[top : rows[members].max() + 1, left : columns[members].max() + 1] == level).view(
            np.uint8
        )
        name = f"#{level:06x}" if coloured else str(level)
        if meaning == "instances":
            yield f"value {name}", Outline.from_mask(window, (left, top), label=NO_CLASS)
            continue
        label = names.get(level) or (NO_CLASS if guessed and not coloured else name)
        _, patches, boxes, _ = cv2.connectedComponentsWithStats(window, connectivity=8)
        for number, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
            patch = patches[y : y + height, x : x + width] == number
            yield (
                f"value {name} at {left + x},{top + y}",
                Outline.from_mask(patch, (left + x, top + y), label=label),
            )
