"""COCO: instance files with polygons or run lengths, and bare lists of results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pycocotools import mask as coco_mask

from toolkit.annotations.labelset import LabelledImage, LabelSet
from toolkit.annotations.names import split_of
from toolkit.annotations.outline import Outline
from toolkit.annotations.output import link_image, output_folder
from toolkit.annotations.reading import Reading, Sheet, check_outline_count, checked_size_wh, class_name
from toolkit.annotations.shapes import flat_ring, mask_from_runs, measure_rings
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.files import read_json, read_text, to_json

_POLYGON_KEY = '"segmentation":'
_CVAT_LICENSES = [{"name": "", "id": 0, "url": ""}]
_INFO = {"description": "Written by branch-toolkit"}


def load(source: Path) -> Any:
    """Any JSON file. COCO's polygons stay text until they are read: as lists they take far more memory."""
    text = read_text(source)
    check_outline_count(text.count(_POLYGON_KEY), source)
    pieces: list[str] = []
    spans: list[slice] = []
    done = start = 0
    while (start := text.find(_POLYGON_KEY, start)) >= 0:
        start += len(_POLYGON_KEY)
        limit = next_key if (next_key := text.find('"', start)) >= 0 else len(text)
        limit = object_end if (object_end := text.find("}", start, limit)) >= 0 else limit
        if (end := text.rfind("]", start, limit) + 1) > start + 4:
            pieces += text[done:start], f"{len(spans)}.5"
            spans.append(slice(start, done := end))
    try:
        content = orjson.loads("".join([*pieces, text[done:]]))
        if not spans:
            return content
        if recognises(content):
            for region in content if isinstance(content, list) else content["annotations"]:
                if isinstance(number := region.get("segmentation"), float):
                    region["segmentation"] = text, spans[int(number)]
            return content
    except (ValueError, LookupError, TypeError, AttributeError):
        pass  # read again as it is, to name the fault's place
    return read_json(source)


def recognises(content: Any) -> bool:
    if isinstance(content, list):
        return bool(content) and isinstance(content[0], dict) and "image_id" in content[0]
    return isinstance(content, dict) and isinstance(content.get("images"), list)


def read(content: Any, source: Path, reading: Reading) -> None:
    annotations = content if isinstance(content, list) else content.get("annotations") or []
    by_image: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for annotation in annotations:
        by_image[str(annotation["image_id"])].append(annotation)
    if isinstance(content, list):
        content = {"images": [{"id": image_id} for image_id in by_image]}
    names = _class_names(content.get("categories") or [], annotations)
    reading.classes += names.values()
    # CVAT flags every mask as a crowd. A file of nothing but crowds has been through it too.
    by_cvat = content.get("licenses") == _CVAT_LICENSES or all(each.get("iscrowd") for each in annotations)
    real_crowds = content.get("info") == _INFO or not by_cvat
    split = split_of(source.stem, source.stem.rpartition("_")[2], source.parent.name)
    folder, subset = source.parent, source.stem.removeprefix("instances_")
    if len({str(image["id"]) for image in content["images"]}) < len(content["images"]):
        raise ValueError("two images share one id")
    for image in track(content["images"], "Reading labels"):
        regions = by_image.pop(str(image["id"]), [])
        size_wh = image.get("width"), image.get("height")
        for region in () if all(size_wh) else regions:
            if isinstance(region.get("segmentation"), dict):
                size_wh = tuple(region["segmentation"]["size"][::-1])
        sheet = reading.sheet(source, str(image.get("file_name") or image["id"]), size_wh, folder, subset)
        sheet.split = split
        for number, region in enumerate(regions, 1):
            sheet.region = f"annotation {region.get('id', number)}"
            _read_region(region, sheet, names, real_crowds)
        sheet.region = ""
    for image_id, regions in by_image.items():
        for region in regions:
            where = f"{source}, image id {image_id}, annotation {region.get('id')}"
            reading.notes.append(f"{where}: left out, since the file lists no such image")


def _class_names(categories: list[dict[str, Any]], annotations: list[dict[str, Any]]) -> dict[str, str]:
    """Names by id, without the unused parent category that Roboflow adds."""
    parents = {category.get("supercategory") for category in categories}
    used = {str(annotation.get("category_id")) for annotation in annotations}
    return {
        str(category["id"]): class_name(category.get("name", category["id"]))
        for category in categories
        if str(category["id"]) in used or category["id"] != 0 or category.get("name") not in parents
    }


def _read_region(region: dict[str, Any], sheet: Sheet, names: dict[str, str], real_crowds: bool) -> None:
    shape = region.pop("segmentation", None)
    if isinstance(shape, tuple):
        shape = orjson.loads(shape[0][shape[1]])
    if not shape or shape == [[]]:
        sheet.skip("key points" if region.get("keypoints") else "box")
        return
    category = region.get("category_id")
    label = names.get(str(category)) or class_name(None if names else category)
    crowd = region.get("iscrowd") not in (None, 0, "0")
    if crowd and (not real_crowds or "occluded" in (region.get("attributes") or ())):
        sheet.note("marked as a crowd, as CVAT marks every mask; read as one object")
        crowd = False
    elif crowd:
        sheet.note("kept as a crowd, which training passes over; set iscrowd to 0 if it is one object")
    score = None if region.get("score") is None else float(region["score"])
    model_labelled = score is not None or bool(region.get("model_labelled"))
    if isinstance(shape, dict):
        width, height = checked_size_wh(*shape["size"][::-1])
        if (width, height) != sheet.size_wh:
            raise ValueError(f"its mask is {width}x{height}, unlike the image")
        counts = shape["counts"]
        runs = _unpacked(counts) if isinstance(counts, str) else np.array(counts, np.int64)
        columns, left = mask_from_runs(runs, height, width)
        rows = np.flatnonzero(columns.any(axis=0)).tolist() or [0]
        window = columns[:, rows[0] : rows[-1] + 1].T if len(columns) else np.zeros((1, 1))
        fields = {"label": label, "score": score, "model_labelled": model_labelled, "crowd": crowd}
        sheet.add(Outline.from_mask(window, (left, rows[0]), **fields))
    else:
        parts = shape if isinstance(shape[0], list) else [shape]
        if len(parts[0]) == 2 and len(parts) > 2 and all(len(part) == 2 for part in parts):
            parts = [parts]
        as_points = parts[0] and isinstance(parts[0][0], list)
        sheet.add(
            Outline(
                tuple(parts if as_points else map(flat_ring, parts)), label, (), score, model_labelled, crowd
            )
        )


def _unpacked(text: str) -> Array:
    """Compressed counts: five bits a character, low first; from the fourth on, less the last but one."""
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError("a mask's counts are damaged")
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, lengths))
    runs = np.add.reduceat((codes & 31) << shifts, starts) - ((codes[ends] >> 4) << (5 * lengths))
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs


def write_coco(labels: LabelSet, folder: Path, class_names: Sequence[str] | None = None) -> list[Path]:
    """Writes SPLIT.json (annotations.json for images without one) and links in images/ to a new folder."""
    class_names = class_names or labels.class_names()
    groups: dict[str, list[tuple[LabelledImage, str]]] = defaultdict(list)
    with output_folder(folder, labels) as (staging, names):
        if any(image.path or image.embedded for image in labels.images):
            (staging / "images").mkdir()
        for image, name in zip(labels.images, names, strict=True):
            groups[f"{image.split or 'annotations'}.json"].append((image, name))
            link_image(image, f"{staging}/images/{name}")
        for file_name, pairs in groups.items():
            with (staging / file_name).open("wb") as file:
                file.writelines(_document(pairs, class_names))
    return [folder / file_name for file_name in groups]


def _document(pairs: list[tuple[LabelledImage, str]], class_names: Sequence[str]) -> Iterator[bytes]:
    """The file's bytes, an image at a time."""
    ids = {name: number for number, name in enumerate(class_names, 1)}
    head = {
        "info": _INFO,
        "licenses": [],
        "categories": [{"id": number, "name": name, "supercategory": ""} for name, number in ids.items()],
        "images": [
            {"id": number, "file_name": name, "width": image.size_wh[0], "height": image.size_wh[1]}
            for number, (image, name) in enumerate(pairs, 1)
        ],
    }
    yield to_json(head)[:-1] + b',"annotations":['
    count = 0
    for image_id, (image, _) in enumerate(track(pairs, "Writing COCO"), 1):
        annotations = []
        for outline, shape in zip(image.outlines, _shapes(image), strict=True):
            count += 1
            entry = {"id": count, "image_id": image_id, "category_id": ids[outline.label], **shape}
            entry["iscrowd"] = int(outline.crowd)
            if outline.score is not None:
                entry["score"] = outline.score
            if outline.model_labelled:
                entry["model_labelled"] = True
            annotations.append(entry)
        if annotations:
            yield (b"," if count > len(annotations) else b"") + to_json(annotations)[1:-1]
    yield b"]}\n"


def _is_polygon(outline: Outline) -> bool:
    """COCO's polygons have no holes and three points or more, and its crowds are always masks."""
    return bool(outline.rings) and not (outline.holes or outline.crowd) and min(map(len, outline.rings)) >= 3


def _shapes(image: LabelledImage) -> Iterator[dict[str, Any]]:
    """Each outline's segmentation, area and box, worked out for all of the image's polygons at once."""
    as_polygon = [_is_polygon(outline) for outline in image.outlines]
    rings = [r for outline, yes in zip(image.outlines, as_polygon, strict=True) if yes for r in outline.rings]
    if rings:
        points, *measures = measure_rings(rings)
        lows, highs, areas = (measure.round(3).tolist() for measure in measures)
        flat, cuts = points.ravel().round(3), [0, *accumulate(ring.size for ring in rings)]
    first = 0
    for outline, yes in zip(image.outlines, as_polygon, strict=True):
        if not yes:
            rle = outline.rle(image.size_wh)
            yield {"segmentation": rle, "area": int(coco_mask.area(rle)), "bbox": coco_mask.toBbox(rle)}
            continue
        last = first + len(outline.rings)
        if last == first + 1:
            (left, top), (right, bottom) = lows[first], highs[first]
        else:
            left, top = map(min, zip(*lows[first:last], strict=True))
            right, bottom = map(max, zip(*highs[first:last], strict=True))
        yield {
            "segmentation": [flat[cuts[index] : cuts[index + 1]] for index in range(first, last)],
            "area": round(sum(areas[first:last]), 3),
            "bbox": [left, top, round(right - left, 3), round(bottom - top, 3)],
        }
        first = last
