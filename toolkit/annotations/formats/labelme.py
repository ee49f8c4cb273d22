"""LabelMe: one JSON file an image."""

import base64
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from toolkit.annotations.names import parts_of, split_of, stem_of
from toolkit.annotations.outline import Outline
from toolkit.annotations.reading import Reading, Sheet, checked_size_wh, class_name
from toolkit.annotations.shapes import ellipse_ring, rectangle_ring
from toolkit.base.images import IMAGE_SUFFIXES


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def read(content: dict[str, Any], source: Path, reading: Reading) -> None:
    name = str(content.get("imagePath") or "")
    if not name.lower().endswith(IMAGE_SUFFIXES):
        name = source.stem
    elif _renamed_together(name, source, reading):
        name = source.stem + Path(name).suffix
    size_wh, embedded = (content.get("imageWidth"), content.get("imageHeight")), None
    missing = reading.finder is not None and not reading.finder.find(name, source.parent)
    if content.get("imageData") and (missing or not all(size_wh)):
        embedded = base64.b64decode(content["imageData"])
        image = _opened(embedded)
        size_wh = size_wh if all(size_wh) else image.size
        if name == stem_of(name):
            name += ".jpg" if image.format == "JPEG" else ".png"
    sheet = reading.sheet(source, name, size_wh, embedded=embedded)
    sheet.split = split_of(source.parent.name)
    for number, shape in enumerate(content["shapes"], 1):
        sheet.region = f"shape {number}"
        kind = (shape.get("shape_type") or "polygon").strip().lower()
        outline = _outline(shape, kind)
        group = shape.get("group_id")
        if outline is None or (
            group is not None and kind == "rectangle" and _has_outline(content["shapes"], shape)
        ):
            sheet.skip(kind)
        elif outline.label == "_background_":
            _erase(outline, sheet)
        else:
            sheet.add(outline, kind == "rectangle", group)
    sheet.region = ""


def _renamed_together(name: str, source: Path, reading: Reading) -> bool:
    """Whether the file and its image were renamed since, which leaves `imagePath` stale."""
    if Path(parts_of(name)[-1]).stem == source.stem or reading.finder is None:
        return False
    return not reading.finder.find(name, source.parent) and bool(
        reading.finder.find(source.stem, source.parent)
    )


def _erase(background: Outline, sheet: Sheet) -> None:
    """LabelMe's way to draw a hole: background painted over earlier shapes."""
    erased = background.mask(sheet.size_wh)
    for index, outline in enumerate(sheet.outlines):
        window, (left, top) = outline.window_mask(sheet.size_wh)
        covered = window & erased[top : top + window.shape[0], left : left + window.shape[1]]
        if covered.any():
            sheet.outlines[index] = Outline.from_mask(window ^ covered, (left, top), label=outline.label)
    sheet.note("background is cut out of the shapes drawn before it")


def _has_outline(shapes: list[dict[str, Any]], box: dict[str, Any]) -> bool:
    return any(
        (shape.get("group_id"), shape.get("label")) == (box["group_id"], box.get("label"))
        and shape.get("shape_type") in (None, "polygon", "mask")
        for shape in shapes
    )


def _outline(shape: dict[str, Any], kind: str) -> Outline | None:
    label, points = class_name(shape.get("label")), shape["points"]
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        return Outline((points,), label)
    if kind == "rectangle":
        return Outline((rectangle_ring(*np.min(points, axis=0), *np.max(points, axis=0)),), label)
    if kind == "circle":
        return Outline((ellipse_ring(points[0], [math.dist(*points)] * 2),), label)
    if kind == "mask":
        left, top = np.min(points, axis=0).astype(int)
        return Outline.from_mask(
            np.asarray(_opened(base64.b64decode(shape["mask"])).convert("L")), (left, top), label=label
        )
    return None


def _opened(content: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content))
        checked_size_wh(*image.size)
        image.load()
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError("an embedded image is damaged") from error
    return image
