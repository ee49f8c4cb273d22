"""Label Studio: JSON and JSON-MIN exports with polygons and brushes, and results for its server."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from toolkit.annotations import tidy
from toolkit.annotations.bridges import join_rings, split_ring
from toolkit.annotations.classes import NO_CLASS
from toolkit.annotations.names import UPLOAD_PREFIX
from toolkit.annotations.outline import Outline
from toolkit.annotations.reading import Reading, Sheet, class_name
from toolkit.annotations.shapes import ellipse_ring, mask_from_runs
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.images import IMAGE_SUFFIXES

Json = dict[str, Any]
_ENDS = ("from_id", "to_id")
_SHAPE_KEYS = ("points", "rle", "x", "vertices", "imageDataURL")
_LEAST_ALPHA = 128  # a brush's edge is soft


def recognises(content: Any) -> bool:
    task = content[0] if isinstance(content, list) and content else content
    if not isinstance(task, dict):
        return False
    full = isinstance(task.get("data"), dict) and any(k in task for k in ("annotations", "predictions", "id"))
    return full or (isinstance(content, list) and ("annotation_id" in task or {"id", "image"} <= set(task)))


def read(content: Any, source: Path, reading: Reading) -> None:
    tasks = content if isinstance(content, list) else [content]
    if not isinstance(tasks[0].get("data"), dict):
        tasks = _tasks_from_rows(tasks)
    drawn = (each.get("result") or [] for task in tasks for each in task.get("annotations") or [])
    sizes = {
        (r["original_width"], r["original_height"]) for rs in drawn for r in rs if r.get("original_width")
    }
    for task in track(tasks, "Reading labels"):
        name = image_name(task["data"])
        where = f"{source}, {name}" + (f", task {task['id']}" if "id" in task else "")
        annotation = pick_annotation(task.get("annotations") or [], where, reading.notes)
        if annotation is None:
            continue
        results = annotation.get("result") or []
        if len({result.get("to_name") for result in results if result.get("original_width")} - {None}) > 1:
            raise ValueError(
                f"task {task.get('id')} has regions on several images; give each image its own task"
            )
        sized: Json = next((result for result in results if result.get("original_width")), {})
        size_wh = sized.get("original_width"), sized.get("original_height")
        found = reading.finder and reading.finder.find(name, source.parent)
        if not (has_regions(results) or sized or reading.size_wh or found):
            if len(sizes) != 1:
                reading.notes.append(
                    f"{where}: left out, since it has no regions, no stated size and no image"
                )
                continue
            reading.notes.append(f"{where}: has no regions and no stated size, so it gets that of the others")
            (size_wh,) = sizes
        sheet = reading.sheet(source, name, size_wh)
        _read_results(results, sheet)
        if name.startswith(("/data/upload/", "upload/")):
            sheet.name = UPLOAD_PREFIX.sub("", name.rpartition("/")[2])


def image_name(data: Json) -> str:
    """The image's path in a task's data, whether uploaded, local or in a bucket."""
    texts = [value for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    for text in texts:
        address = urlsplit(text)
        name = parse_qs(address.query).get("d", [unquote(address.path)])[0]
        if name.lower().endswith(IMAGE_SUFFIXES):
            return name
    if not texts:
        raise ValueError("a task names no image")
    return texts[0]


def pick_annotation(annotations: list[Json], where: str, notes: list[str]) -> Json | None:
    """Of a task's annotations, the one marked as ground truth, else the newest that is not cancelled."""
    live = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    if not live:
        notes.append(
            f"{where}: left out, since {'it was cancelled' if annotations else 'nobody has annotated it'}"
        )
        return None
    chosen = max(
        reversed(live),
        key=lambda each: (
            bool(each.get("ground_truth")),
            each.get("updated_at") or each.get("created_at") or "",
        ),
    )
    for other in annotations:
        if other is not chosen:
            why = "it was cancelled" if other.get("was_cancelled") else "a newer or ground-truth one is used"
            notes.append(f"{where}, annotation {other.get('id')}: left out, since {why}")
    return chosen


def _tasks_from_rows(rows: list[Json]) -> list[Json]:
    """JSON-MIN, a flat row for each annotation, in the shape of the full export."""
    tasks: dict[object, Json] = {}
    for number, row in enumerate(rows):
        task = tasks.setdefault(row.get("id", -number), {"id": row.get("id"), "data": row, "annotations": []})
        values = [
            v for entry in row.values() if isinstance(entry, list) for v in entry if isinstance(v, dict)
        ]
        results = [
            # A region stands under its tool and again under its labels, with no id to tie the two.
            {
                **value,
                "value": value,
                "id": None,
                "same": repr(value.get("rle") or value.get("points") or value),
            }
            for value in values
        ]
        if results or row.get("annotation_id"):
            task["annotations"].append({**row, "id": row.get("annotation_id"), "result": results})
    return list(tasks.values())


def has_regions(results: list[Json]) -> bool:
    """Whether anything is drawn, unlike a choice or a comment on the whole image."""
    return any(key in (result.get("value") or ()) for result in results for key in _SHAPE_KEYS)


def outlines_from_results(
    results: list[Json], size_wh: tuple[int, int], where: str = "Label Studio"
) -> tuple[list[Outline], list[str]]:
    """The outlines in an annotation's `result`, with class names as drawn, and notes on what is left out."""
    reading = Reading()
    with reading.parsing(Path(where), "Label Studio JSON"):
        reading.sheets.append(sheet := Sheet(where, "", size_wh, reading.notes))
        _read_results(results, sheet)
    tidy.note_missing_classes([sheet])
    tidy.mend_outlines([sheet])
    return sheet.outlines, reading.notes


def results_from_outlines(
    outlines: Iterable[Outline], size_wh: tuple[int, int], from_name: str = "label", to_name: str = "image"
) -> list[Json]:
    """An editable polygon for each piece, tied to the first by a relation. Holes are bridged instead."""
    results: list[Json] = []
    common = {"type": "polygonlabels", "from_name": from_name, "to_name": to_name, "image_rotation": 0}
    common |= {"original_width": size_wh[0], "original_height": size_wh[1]}
    for number, outline in enumerate(outlines, 1):
        rings = [join_rings(outline, size_wh)] if outline.holes else outline.rings
        score = {} if outline.score is None else {"score": float(outline.score)}
        for piece, ring in enumerate(ring for ring in rings if len(ring) >= 3):
            value = {
                "points": (ring * 100 / size_wh).tolist(),
                "closed": True,
                "polygonlabels": [outline.label],
            }
            results.append({"id": f"outline{number}_{piece}", **common, **score, "value": value})
            if piece:
                ends = {"from_id": f"outline{number}_0", "to_id": f"outline{number}_{piece}"}
                results.append({"type": "relation", "direction": "bi", **ends})
    return results


def _regions(results: list[Json]) -> dict[object, tuple[str, Json]]:
    """Each region's name and value by id, with the results that share an id merged."""
    merged: dict[object, tuple[str, Json]] = {}
    for number, result in enumerate(results, 1):
        if isinstance(value := result.get("value"), dict):
            key = result.get("id") or result.get("same") or number
            merged.setdefault(key, (f"region {result.get('id') or number}", {}))[1].update(value)
    return merged


def _groups(results: list[Json]) -> dict[object, object]:
    """For regions that plain relations tie together, one id. A relation with a label means something else."""
    members: dict[object, list[object]] = {}
    for result in results:
        if result.get("type") == "relation" and not result.get("labels"):
            small, large = sorted((members.setdefault(result[end], [result[end]]) for end in _ENDS), key=len)
            if small is not large:
                large += small
                members.update(dict.fromkeys(small, large))
    return {key: group[0] for key, group in members.items()}


def _read_results(results: list[Json], sheet: Sheet) -> None:
    percent = np.divide(sheet.size_wh, 100)
    groups = _groups(results)
    for region_id, (sheet.region, value) in _regions(results).items():
        add = partial(sheet.add, group=groups.get(region_id))
        names = next((names for key, names in value.items() if key.endswith("labels") and names), [NO_CLASS])
        label = class_name(names[0])
        if len(names) > 1:
            sheet.note("has several classes, of which the first is used")
        if "points" in value:
            ring = Outline((value["points"],)).rings[0] * percent
            add(split_ring(ring, label) if len(ring) else Outline((), label))
        elif "rle" in value:
            window, top = brush_mask(bytes(value["rle"]), sheet.size_wh)
            add(Outline.from_mask(window, (0, top), label=label))
        elif "radiusX" in value:
            centre, radii = percent * (value["x"], value["y"]), percent * (value["radiusX"], value["radiusY"])
            add(Outline((ellipse_ring(centre, radii, math.radians(value.get("rotation", 0))),), label))
        elif "x" in value:
            sheet.skip("box" if "height" in value else "key point")
        elif any(key in _SHAPE_KEYS or key == "original_width" or key.endswith("labels") for key in value):
            sheet.skip("region of an unknown kind")
    sheet.region = ""


def brush_mask(packed: bytes, size_wh: tuple[int, int]) -> tuple[Array, int]:
    """Decodes a brush's bit stream of RGBA runs: the (n, W) rows that are painted, and the first's index."""
    bits = f"{int.from_bytes(packed):0{8 * len(packed)}b}"
    width, height = size_wh
    if len(bits) < 53 or int(bits[:32], 2) != 4 * width * height:
        raise ValueError(f"its brush mask is not of {width}x{height} pixels")
    word = int(bits[32:37], 2) + 1
    count_bits = [int(bits[at : at + 4], 2) + 1 for at in range(37, 53, 4)]
    at, done = 53, 0
    changes: list[int] = []  # the pixels at which painting starts or stops
    while done < 4 * width * height:
        if at + 3 + word > len(bits):
            raise ValueError("its brush mask is cut short")
        repeated, end = bits[at] == "1", at + 3 + count_bits[int(bits[at + 1 : at + 3], 2)]
        count = int(bits[at + 3 : end], 2) + 1
        for alpha in range(done | 3, done + count, 4 * count if repeated else 4):
            start = end if repeated else end + (alpha - done) * word
            if (int(bits[start : start + word], 2) >= _LEAST_ALPHA) != len(changes) % 2:
                changes.append(alpha // 4)
        at, done = end + word * (1 if repeated else count), done + count
    return mask_from_runs(np.diff([0, *changes, width * height]), width, height)
