"""The VGG Image Annotator, versions 1 and 2: JSON exports, projects and CSV."""

import csv
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from toolkit.annotations.names import split_of
from toolkit.annotations.outline import Outline
from toolkit.annotations.reading import Reading, class_name
from toolkit.annotations.shapes import ellipse_ring, rectangle_ring
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_text

Json = dict[str, Any]
_CLASS_KEYS = ("class", "label", "category", "name", "type", "object", "names", "classes", "labels")
_SHAPE_COLUMN = "region_shape_attributes"


def load_csv(source: Path) -> Json | None:
    """A CSV export in the shape of the JSON one, or None for another table."""
    lines = read_text(source).splitlines(keepends=True)
    start = next((index for index, line in enumerate(lines[:50]) if _SHAPE_COLUMN in line.lower()), None)
    if start is None:
        return None
    csv.field_size_limit(2**31 - 1)
    rows = csv.reader(
        lines[start:],
        delimiter=max(",;\t|", key=lines[start].count),
        skipinitialspace=True,
    )
    images: Json = {}
    try:
        header = [cell.strip().lstrip("#").lower() for cell in next(rows)]
        for cells in rows:
            row = dict(zip(header, (cell.strip() for cell in cells), strict=False))
            if not row.get(_SHAPE_COLUMN):  # a spreadsheet's own row: VIA writes {} for no shape
                continue
            name = row["filename"]
            image = images.setdefault(f"{name}{row.get('file_size')}", {"filename": name, "regions": []})
            if shape := orjson.loads(row[_SHAPE_COLUMN]):
                attributes = orjson.loads(row.get("region_attributes") or "{}")
                image["regions"].append({"shape_attributes": shape, "region_attributes": attributes})
    except (csv.Error, KeyError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        where = f"{source}, line {start + rows.line_num}"
        raise ToolkitError(f"{where} is not valid VIA CSV ({cause}): mend it or export it again.") from error
    return images


def _images(content: Any) -> list[Any]:
    if isinstance(content, dict):
        return list(content.get("_via_img_metadata", content).values())
    return content if isinstance(content, list) else []


def recognises(content: Any) -> bool:
    if isinstance(content, dict) and "_via_img_metadata" in content:
        return True
    return any(
        isinstance(image, dict) and {"filename", "regions"} <= set(image) for image in _images(content)[:1]
    )


def read(content: Any, source: Path, reading: Reading) -> None:
    images = _images(content)
    listed = [image["regions"] or [] for image in images]
    listed = [list(regions.values()) if isinstance(regions, dict) else regions for regions in listed]
    key = _class_key(
        [region.get("region_attributes") or {} for each in listed for region in each], source, reading
    )
    if empty := sum(not regions for regions in listed):
        reading.notes.append(
            f"{source}, {empty} of {len(images)} images: no regions, so read as showing no branch; "
            "remove from the project any that nobody has labelled"
        )
    for image, regions in zip(track(images, "Reading labels"), listed, strict=True):
        stated = image.get("file_attributes") or {}
        size_wh = image.get("width") or stated.get("width"), image.get("height") or stated.get("height")
        sheet = reading.sheet(source, image["filename"], size_wh)
        sheet.split = split_of(source.parent.name)
        for number, region in enumerate(regions, 1):
            sheet.region = f"region {number}"
            shape, value = region["shape_attributes"], (region.get("region_attributes") or {}).get(key)
            if isinstance(value, dict):  # check boxes
                value = "+".join(sorted(name for name, ticked in value.items() if ticked))
            if (ring := _ring(shape)) is None:
                sheet.skip(shape["name"])
            else:
                sheet.add(Outline((ring,), class_name(value)), rectangle=shape["name"] == "rect")
        sheet.region = ""


def _class_key(attributes: list[Json], source: Path, reading: Reading) -> str | None:
    """VIA has no classes, only attributes that users name: takes the likeliest, else the most used."""
    uses = Counter(key for each in attributes for key, value in each.items() if value not in ("", {}, None))
    ranks = {name: rank for rank, name in enumerate(_CLASS_KEYS)}
    key = min(uses, key=lambda key: (ranks.get(key.lower(), len(ranks)), -uses[key], key), default=None)
    if len(uses) > 1:
        reading.notes.append(
            f"{source}: of the attributes {', '.join(sorted(uses))}, '{key}' is read as the class"
        )
    return key


def _ring(shape: Json) -> Any:
    kind = shape["name"]
    if kind == "polygon" or (kind == "polyline" and _is_closed(shape)):
        return np.array(list(zip(shape["all_points_x"], shape["all_points_y"], strict=True)), float)
    if kind == "rect":
        return rectangle_ring(
            shape["x"], shape["y"], shape["x"] + shape["width"], shape["y"] + shape["height"]
        )
    if kind in ("circle", "ellipse"):
        radii = (shape["r"], shape["r"]) if kind == "circle" else (shape["rx"], shape["ry"])
        return ellipse_ring((shape["cx"], shape["cy"]), radii, shape.get("theta", 0))
    return None


def _is_closed(line: Json) -> bool:
    x, y = line["all_points_x"], line["all_points_y"]
    return len(x) > 3 and (x[0], y[0]) == (x[-1], y[-1])
