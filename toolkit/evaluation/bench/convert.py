"""Converting labels between COCO and YOLO, beside supervision and Ultralytics."""

import io
import os
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from toolkit.annotations.formats.coco import write_coco
from toolkit.annotations.formats.yolo import write_yolo
from toolkit.annotations.labelset import LabelledImage, LabelSet
from toolkit.annotations.outline import BRANCH, TRUNK, Outline
from toolkit.annotations.read import collector_paused, read_labels
from toolkit.base.arrays import Array
from toolkit.evaluation.bench.harness import Comparison, Setup

_SIZE_WH = (1920, 1080)
_SMALL = 40
OUTLINES = 6
_POINTS = 40


def comparisons() -> list[Comparison]:
    """supervision holds a full mask for each outline, some 20 MB an image, so it gets the small set only."""
    found = []
    for count in (_SMALL, 10_000):
        to_yolo: dict[str, Setup] = {"ultralytics": partial(_ultralytics, count)}
        to_coco: dict[str, Setup] = {}
        prepare = partial(_prepare, count)
        if count == _SMALL:
            to_yolo["supervision"] = partial(_supervision_to_yolo, count)
            to_coco["supervision"] = partial(_supervision_to_coco, count)
        for job, source, write, peers in (
            ("COCO to YOLO", "coco/train.json", write_yolo, to_yolo),
            ("YOLO to COCO", "yolo", write_coco, to_coco),
        ):
            ours = {"bt convert": partial(_ours, count, source, write)}
            small = count == _SMALL
            found.append(Comparison(job, f"{count:,} images", ours, peers, prepare, not small, warm_up=small))
    return found


def _strip(rng: np.random.Generator, start: Array, step: Array) -> Array:
    """A wavy band of `_POINTS` points."""
    along = start + np.linspace(0, 1, _POINTS // 2)[:, None] * step + rng.normal(0, 1, (_POINTS // 2, 2))
    across = step[::-1] * (1, -1) * rng.uniform(4, 12) / np.hypot(*step)
    return np.concatenate((along + across, (along - across)[::-1])).round(2)


def _prepare(count: int, scratch: Path) -> None:
    write_labels(count, scratch / str(count))


def write_labels(count: int, folder: Path) -> None:
    """Images of a trunk and five branches, one of them in two pieces, as `coco` and as `yolo`."""
    rng = np.random.default_rng(0)
    blank = io.BytesIO()
    Image.new("1", _SIZE_WH).save(blank, "PNG")
    (folder / "photos").mkdir(parents=True)
    images = []
    for number in range(count):
        outlines = []
        for index in range(OUTLINES):
            start, angle = rng.uniform((400, 400), (1500, 680)), rng.uniform(0, 2 * np.pi)
            step = 150 * np.array([np.cos(angle), np.sin(angle)])
            pieces = [_strip(rng, start + 1.3 * piece * step, step) for piece in range(1 + (index == 1))]
            outlines.append(Outline(tuple(pieces), BRANCH if index else TRUNK))
        path = folder / "photos" / f"{number:05d}.png"
        path.write_bytes(blank.getvalue())  # each its own, since a file takes only so many links
        images.append(LabelledImage(path.name, _SIZE_WH, outlines, path, "train"))
    write_coco(LabelSet(images), folder / "coco")
    write_yolo(LabelSet(images), folder / "yolo")


def _new_place(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch)) / "out"


def _ours(
    count: int, source: str, write: Callable[[LabelSet, Path], object], scratch: Path
) -> Callable[[], None]:
    def work() -> None:
        with collector_paused():
            write(read_labels(scratch / str(count) / source), _new_place(scratch))

    return work


def _ultralytics(count: int, scratch: Path) -> Callable[[], object]:
    os.environ.update(
        YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(scratch), YOLO_VERBOSE="false"
    )
    from ultralytics.data.converter import convert_coco

    source = str(scratch / str(count) / "coco")
    return lambda: convert_coco(source, str(_new_place(scratch)), use_segments=True, cls91to80=False)


def _supervision_to_yolo(count: int, scratch: Path) -> Callable[[], None]:
    from supervision import DetectionDataset

    warnings.simplefilter("ignore")
    source = scratch / str(count) / "coco"

    def work() -> None:
        dataset = DetectionDataset.from_coco(
            str(source / "images"), str(source / "train.json"), force_masks=True
        )
        dataset.as_yolo(annotations_directory_path=str(_new_place(scratch)))

    return work


def _supervision_to_coco(count: int, scratch: Path) -> Callable[[], None]:
    from supervision import DetectionDataset

    source = scratch / str(count) / "yolo"

    def work() -> None:
        images, labels, names = (str(source / name) for name in ("images/train", "labels/train", "data.yaml"))
        dataset = DetectionDataset.from_yolo(images, labels, names, force_masks=True)
        dataset.as_coco(annotations_path=str(_new_place(scratch) / "train.json"))

    return work
