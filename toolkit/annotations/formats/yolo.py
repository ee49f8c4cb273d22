"""YOLO segmentation: a text file an image, a row an object, and a YAML file that names the classes."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import yaml

from toolkit.annotations.bridges import join_rings, split_ring
from toolkit.annotations.labelset import SPLITS, LabelledImage, LabelSet
from toolkit.annotations.names import files_under, split_of, stem_of
from toolkit.annotations.outline import Outline
from toolkit.annotations.output import link_image, output_folder, write_new
from toolkit.annotations.reading import Reading, Sheet, class_name
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.base.files import parse_number, read_text, read_yaml
from toolkit.base.images import IMAGE_SUFFIXES

_NAME_LISTS = ("classes.txt", "obj.names", "labels.txt")
_SIZES = "sizes.tsv"  # ours: YOLO has no place for the sizes of images that are missing
_NAMES_KEY = re.compile(r"""(^|[{,])\s*["']?(names|nc)["']?\s*:""", re.MULTILINE)
_MOST_OUTSIDE = 0.5
# The eight characters of 0.dddddd as one number, from a table for each half: far faster than formatting.
_HEADS = np.array([b"%.3f" % (number / 1000) for number in range(1001)], "S8").view("<u8")
_TAILS = np.array([b"\0\0\0\0\0%03d" % number for number in range(1000)], "S8").view("<u8")
_WORD = np.dtype([("space", "u1"), ("digits", "<u8")])


def settings_in(folder: Path) -> tuple[Path, dict[str, Any]] | None:
    """The folder's data set description, preferably data.yaml."""
    paths = map(Path, files_under(folder, (".yaml", ".yml"), deep=False))
    for path in sorted(paths, key=lambda path: path.stem != "data"):
        if _NAMES_KEY.search(read_text(path)) and isinstance(content := read_yaml(path), dict):
            return path, content
    return None


def label_files(folder: Path) -> list[Path]:
    """The text files under folders called labels, or with no such folder, all that start like labels."""
    paths = [path for path in map(Path, files_under(folder, (".txt",))) if path.name not in _NAME_LISTS]
    depth = len(folder.parts)
    within = "labels" in folder.absolute().parts[-2:]
    filed = [path for path in paths if within or "labels" in path.parts[depth:]]
    filed = [path for path in filed if not path.name.lower().startswith(("readme", "labelmap"))]
    return filed if any(map(recognises, filed)) else list(filter(recognises, paths))


def recognises(path: Path) -> bool:
    words = read_text(path).split(maxsplit=5)[:5]
    return not words or (len(words) == 5 and all(word.lstrip("-")[:1].isdigit() for word in words))


def read(source: Path, reading: Reading) -> None:
    """Reads one label file, a folder of them, or the folder of a YAML file."""
    single = source.suffix.lower() == ".txt" and source.is_file()
    folder = source if source.is_dir() else source.parent
    root, settings = _settings(source, folder)
    names = _class_names(settings)
    pose_length = 5 + math.prod(settings["kpt_shape"]) if "kpt_shape" in settings else None
    reading.classes += names.values()
    if source.is_file() and not single:
        stated = folder / str(read_yaml(source).get("path") or ".").replace("\\", "/")
        root = folder = stated if stated.is_dir() else folder
    paths = [source] if single else label_files(folder)
    if not paths:
        raise ToolkitError(f"{folder} has no YOLO label files: put them in labels/, beside images/.")
    if not names:
        reading.notes.append(f"{source}: no data.yaml or classes.txt names the classes, so numbers do")
    sizes = _stated_sizes(root / _SIZES)
    by_folder: dict[Path, list[Path]] = {}
    for path in paths:
        by_folder.setdefault(path.parent, []).append(path)
    for parent, members in by_folder.items():
        images = _images_folder(parent)
        split = split_of(*reversed(parent.absolute().parts[-2:]), *parent.relative_to(folder).parts)
        inner = "".join(f"{part}/" for part in parent.relative_to(folder).parts if part != "labels")
        for path in track(members, "Reading labels"):
            sheet = reading.sheet(path, path.stem, sizes.get(path.stem, (None, None)), images, parent.name)
            sheet.split = split
            sheet.name = f"{inner}{sheet.path.name if sheet.path else sheet.name}"
            _read_rows(read_text(path), sheet, names, pose_length)
        if reading.finder and not single and images != parent:
            _add_backgrounds(images, {path.stem for path in members}, split, reading)


def _settings(source: Path, folder: Path) -> tuple[Path, dict[str, Any]]:
    """The data set's root and its description, from the nearest file that lists the classes."""
    if source.suffix.lower() in (".yaml", ".yml"):
        return folder, read_yaml(source)
    for place in (folder, *folder.absolute().parents[: 2 if "labels" in folder.absolute().parts[-2:] else 0]):
        if found := settings_in(place):
            return place, found[1]
        for path in (place / name for name in _NAME_LISTS):
            if path.is_file() and path != source:
                return place, {"names": read_text(path).strip().splitlines()}
    return folder, {}


def _class_names(settings: dict[str, Any]) -> dict[int, str]:
    names = settings.get("names") or []
    if not isinstance(names, dict | list):
        raise ValueError("'names' in its YAML file is no list")
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(number): class_name(name) for number, name in numbered}


def _stated_sizes(path: Path) -> dict[str, tuple[str, str]]:
    rows = (line.rsplit("\t", 2) for line in (read_text(path).splitlines() if path.is_file() else ()))
    return {stem: (width, height) for stem, width, height in rows}


def _images_folder(labels: Path) -> Path:
    parts = list(labels.absolute().parts)
    if "labels" in parts:
        parts[len(parts) - 1 - parts[::-1].index("labels")] = "images"
    return Path(*parts) if Path(*parts).is_dir() and Path(*parts) != labels.absolute() else labels


def _add_backgrounds(images: Path, labelled: set[str], split: str | None, reading: Reading) -> None:
    """To YOLO, an image without a label file shows no object."""
    for path in map(Path, files_under(images, IMAGE_SUFFIXES, deep=False)):
        if path.stem not in labelled:
            sheet = reading.sheet(images, path.name, reading.size_wh or (None, None), images)
            sheet.split = split
            sheet.note("has no label file, so it is read as an image without objects")


def _numbers(line: str) -> Array:
    try:
        return np.array(orjson.loads(f"[{line.replace(' ', ',')}]" if "," not in line else ""), np.float64)
    except ValueError:
        return np.array([parse_number(word) for word in line.split()])


def _read_rows(text: str, sheet: Sheet, names: dict[int, str], pose_length: int | None) -> None:
    scale = np.array(sheet.size_wh, np.float64)
    for number, line in enumerate(text.splitlines(), 1):
        if not (line := line.strip()):
            continue
        sheet.region = f"line {number}"
        row = _numbers(line)
        if row[0] < 0 or row[0] % 1 or (names and row[0] not in names):
            raise ValueError(f"class {row[0]:g} is not among the data set's names")
        label = names.get(int(row[0])) or str(int(row[0]))
        if len(row) in (5, 6):
            sheet.skip("box")
            continue
        if len(row) == pose_length or _is_pose(row):
            sheet.skip("key points")
            continue
        score = None if len(row) % 2 else float(row[-1])
        points = row[1 : len(row) - (score is not None)].reshape(-1, 2)
        if len(row) > 6 and points.max() > 1 + _MOST_OUTSIDE:
            raise ValueError("its coordinates are not shares of the image, from 0 to 1")
        if score is not None:
            sheet.note("has a number to spare, which is read as a model's score")
        ring = points * scale
        corners = ring.view(np.complex128).ravel().tolist()
        bridged = len(corners) - len(set(corners)) > 1
        outline = split_ring(ring, label) if bridged else Outline((ring,), label)
        sheet.add(outline if score is None else replace(outline, score=score, model_labelled=True))
    sheet.region = ""


def _is_pose(row: Array) -> bool:
    """A box, then x, y and visibility for each key point, in a row that no polygon along the border gives."""
    if len(row) < 8 or (len(row) - 5) % 3 or row[7] % 1:
        return False
    visibility = set(row[7::3].tolist())
    return visibility <= {0, 1, 2} and (2 in visibility or len(row) % 2 == 0)


def write_yolo(labels: LabelSet, folder: Path, class_names: Sequence[str] | None = None) -> Path:
    """Writes labels/SPLIT/, links in images/SPLIT/ and data.yaml, whose path it returns, to a new folder."""
    ids = {name: number for number, name in enumerate(class_names or labels.class_names())}
    splits = {image.split or "train" for image in labels.images}
    with output_folder(folder, labels) as (staging, names):
        for split in splits:
            (staging / "images" / split).mkdir(parents=True)
            (staging / "labels" / split).mkdir(parents=True)
        missing, place = [], str(staging)
        for image, name in zip(track(labels.images, "Writing YOLO"), names, strict=True):
            split = image.split or "train"
            write_new(f"{place}/labels/{split}/{stem_of(name)}.txt", _rows(image, ids, labels.notes))
            link_image(image, f"{place}/images/{split}/{name}")
            if not (image.path or image.embedded):
                missing.append("{}\t{}\t{}\n".format(stem_of(name), *image.size_wh))
        if missing:
            (staging / _SIZES).write_text("".join(missing), "utf-8", "replace")
        settings: dict[str, Any] = {split: f"images/{split}" for split in SPLITS if split in splits}
        for needed in ("train", "val"):
            if needed not in splits:
                settings[needed] = f"images/{(stand_in := min(splits, key=SPLITS.index, default='train'))}"
                labels.notes.append(
                    f"There is no {needed} split, so data.yaml names the {stand_in} images for it, "
                    "and scores on them say nothing about new images"
                )
        settings["names"] = dict(enumerate(ids))
        (staging / "data.yaml").write_text(
            yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), "utf-8"
        )
    return folder / "data.yaml"


def _rows(image: LabelledImage, ids: dict[str, int], notes: list[str]) -> bytes:
    rings, classes = [], []
    for number, outline in enumerate(image.outlines, 1):
        if outline.crowd:
            notes.append(f"{image.name}, outline {number}: left out, since YOLO has no crowds")
        elif len(ring := join_rings(outline, image.size_wh)) < 3:
            notes.append(f"{image.name}, outline {number}: left out, since it has under three points")
        else:
            rings.append(ring)
            classes.append(ids[outline.label])
    if not rings:
        return b""
    points = np.concatenate(rings)
    text = _shares_text(points, image.size_wh)
    point_bytes, end, rows = len(text) // len(points), 0, []
    for class_id, ring in zip(classes, rings, strict=True):
        start, end = end, end + len(ring) * point_bytes
        rows.append(b"%d%s\n" % (class_id, text[start:end]))
    return b"".join(rows)


def _shares_text(points: Array, size_wh: tuple[int, int]) -> bytes:
    """Each x and y as " 0.dddddd", which is good to 0.005 px, or with more places for a huge image."""
    flat = points.ravel()
    if max(size_wh) > 5000:
        return b" %.9f" * len(flat) % tuple((points / size_wh).clip(0, 1).ravel().tolist())
    flat[0::2] *= 1e6 / size_wh[0]
    flat[1::2] *= 1e6 / size_wh[1]
    flat += 0.999  # Ultralytics truncates, so a point on a pixel's edge is rounded up
    millionths = np.minimum(np.maximum(flat, 0.0), 1e6).astype(np.intp)
    thousandths = millionths // 1000
    words = np.empty(len(flat), _WORD)
    words["space"] = 32
    words["digits"] = _HEADS.take(thousandths) | _TAILS.take(millionths - 1000 * thousandths)
    return words.tobytes()
