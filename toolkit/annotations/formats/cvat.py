"""CVAT's XML, for images and for video."""

import math
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from toolkit.annotations.names import split_of
from toolkit.annotations.outline import Outline
from toolkit.annotations.reading import Reading, Sheet, checked_size_wh, class_name
from toolkit.annotations.shapes import ellipse_ring, flat_ring, mask_from_runs
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_text


def load(source: Path) -> Element:
    try:
        return ElementTree.fromstring(read_text(source).lstrip())
    except (ParseError, DefusedXmlException) as error:
        raise ToolkitError(f"{source} is not plain, valid XML ({error}): export it again.") from error


def recognises(content: object) -> bool:
    return isinstance(content, Element) and content.tag == "annotations"


def read(root: Element, source: Path, reading: Reading) -> None:
    reading.classes += [
        class_name(label.findtext("name"))
        for label in root.iterfind("meta//labels/label")
        if label.findtext("type", "any") in ("any", "polygon", "mask", "ellipse")
    ]
    for image in track(root.findall("image"), "Reading labels"):
        sheet = reading.sheet(source, image.attrib["name"], (image.get("width"), image.get("height")))
        sheet.split = split_of(image.get("subset", ""))
        _read_shapes(
            [(f"{shape.tag} {number}", shape, shape) for number, shape in enumerate(image, 1)], sheet
        )
    frames: dict[int, list[tuple[str, Element, Element]]] = defaultdict(list)
    for path in root.iterfind("track"):
        for shape in path:
            if shape.get("outside") != "1" and "frame" in shape.attrib:
                frames[int(shape.attrib["frame"])].append((f"track {path.get('id')}", shape, path))
    size_wh = root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height")
    for frame, shapes in sorted(frames.items()):
        _read_shapes(shapes, reading.sheet(source, f"frame_{frame:06d}", size_wh))


def _read_shapes(shapes: list[tuple[str, Element, Element]], sheet: Sheet) -> None:
    """Each comes with its name and the element that has its label. A group of one label is one object."""
    for sheet.region, shape, owner in shapes:
        outline = _outline(shape, class_name(owner.get("label")))
        if outline is None:
            if shape.tag != "tag":
                sheet.skip(shape.tag)
        else:
            group = owner.get("group_id", "0")
            sheet.add(outline, group=None if group == "0" else group)
    sheet.region = ""


def _outline(shape: Element, label: str) -> Outline | None:
    given = shape.attrib
    if shape.tag == "polygon":
        return Outline((flat_ring(given["points"].replace(";", " ").replace(",", " ").split()),), label)
    if shape.tag == "ellipse":
        cx, cy, rx, ry = (float(given[key]) for key in ("cx", "cy", "rx", "ry"))
        return Outline(
            (ellipse_ring((cx, cy), (rx, ry), math.radians(float(given.get("rotation", 0)))),), label
        )
    if shape.tag == "mask":
        runs = np.array(given["rle"].split(","), np.int64)
        rows, first = mask_from_runs(runs, *checked_size_wh(given["width"], given["height"]))
        return Outline.from_mask(rows, (float(given["left"]), float(given["top"]) + first), label=label)
    return None
