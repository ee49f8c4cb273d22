"""The files that lie beside a pair's images: calibration, outlines, true disparity and known branches."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from toolkit.annotations import tidy
from toolkit.annotations.classes import ClassMap, for_dataset
from toolkit.annotations.formats import labelme
from toolkit.annotations.labelset import LabelSet
from toolkit.annotations.outline import BRANCH, Outline
from toolkit.annotations.reading import Reading
from toolkit.base import files, images
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.datasets.records import Point, Positive, Record, Reference

_CALIBRATION = re.compile(
    r"sn\d+\.conf|rig\.json|calib(ration|_cam_to_cam)?\.(txt|ya?ml|xml|json|conf)", re.I
)
_DISPARITY_BESIDE = {
    "im0": ("disp0GT.pfm", "disp0.pfm"),
    "im2": ("disp2.png",),
    "iml": ("disp2.png",),
    "view1": ("disp1.png",),
    "left": ("disparity.pfm", "disp.pfm"),
}


class KnownBranch(Record):
    distance_m: Positive
    diameter_mm: Positive | None = None
    axis_m: tuple[Point, ...] | None = None
    radius_m: tuple[float, ...] | None = None


class Truth(Record):
    """truth.json in a pair's own folder: one entry for each left branch outline, in order."""

    nominal_m: Positive | None = None
    branches: list[KnownBranch]

    def references(self, outlines: Sequence[Outline], size_wh: tuple[int, int]) -> list[Reference]:
        branches = [outline for outline in outlines if outline.label == BRANCH]
        if len(branches) != len(self.branches):
            raise ToolkitError(
                f"truth.json lists {len(self.branches)} branches, but the left view has {len(branches)} "
                "branch outlines: give one entry for each, in order."
            )
        points_px = [outline.inner_point_px(size_wh) for outline in branches]
        return [
            Reference(
                at_px=at_px, origin="truth.json", **known.model_dump(include=set(KnownBranch.model_fields))
            )
            for at_px, known in zip(points_px, self.branches, strict=True)
            if at_px is not None
        ]


def read_outlines_beside(
    image: Path, size_wh: tuple[int, int], class_map: ClassMap, notes: list[str]
) -> list[Outline] | None:
    """The outlines in a LabelMe file of the image's name. None if it is absent or has only other shapes."""
    path = image.with_suffix(".json")
    if not path.is_file() or not labelme.recognises(content := files.read_json(path)):
        return None
    reading = Reading(size_wh=size_wh)
    with reading.parsing(path, "LabelMe"):
        labelme.read(content, path, reading)
    tidy.drop_boxes(reading.sheets)
    (sheet,) = reading.sheets
    sheet.path, sheet.file_size_wh = image, size_wh
    tidy.fit_to_image(sheet)
    tidy.mend_outlines([sheet])
    if sheet.size_wh != size_wh:
        raise ToolkitError(f"{path} was drawn on an image of another shape. Remove it, or label this image.")
    labels = LabelSet([sheet.image()], reading.notes)
    labels = for_dataset(labels, class_map, "Its label file")
    notes += labels.notes
    return labels.images[0].outlines or (None if sheet.partial else [])


def read_truth(left: Path) -> Truth | None:
    path = left.with_name("truth.json")
    return files.read_model(path, Truth) if left.stem.lower() in _DISPARITY_BESIDE and path.exists() else None


def find_calibration(root: Path, left: Path) -> Path | None:
    """The calibration nearest to an image, looking in its folder and upwards as far as `root`."""
    for kitti in ("calib", "calib_cam_to_cam"):
        if (path := left.parent.parent / kitti / f"{left.stem.split('_')[0]}.txt").is_file():
            return path
    for folder in (root / parent for parent in left.relative_to(root).parents):
        found = _calibrations_in(folder.resolve(), folder.stat().st_mtime_ns)
        if len(found) > 1:
            raise ToolkitError(
                f"{folder} holds several calibrations ({', '.join(found)}): pick one with --calib."
            )
        if found:
            return folder / found[0]
    return None


def find_disparity(left: Path) -> Path | None:
    """True disparity as Middlebury, ETH3D, KITTI and Scene Flow lay it out."""
    places = [left.with_name(name) for name in _DISPARITY_BESIDE.get(left.stem.lower(), ())]
    places += [left.parent.parent / kitti / f"{left.stem}.png" for kitti in ("disp_occ_0", "disp_occ")]
    parts = left.with_suffix(".pfm").parts
    places += [Path(*parts[:i], "disparity", *parts[i + 1 :]) for i in range(1, len(parts) - 1)]
    return next((path for path in places if path.is_file()), None)


def read_disparity(path: Path, scale: float | None) -> Array:
    """(H, W) float32 pixels from a PFM, or from a PNG of disparity times `scale` with 0 for unknown."""
    if path.suffix == ".pfm":
        return images.read_pfm(path)
    levels = np.atleast_3d(images.read_image(path, unchanged=True))[..., 0]
    if scale is None and levels.dtype != np.uint16:
        raise ToolkitError(
            f"{path} is an 8-bit disparity map, which does not state its scale: give --disparity-scale "
            "(4 for Middlebury 2003 at quarter size, 3 for 2006 at third size)."
        )
    return np.where(levels > 0, levels / (scale or 256), np.nan).astype(np.float32)


def read_layers(left: Path) -> dict[str, Array]:
    """The occlusion layer, from Middlebury's mask0nocc.png, where 128 marks what the right view lacks."""
    path = left.with_name("mask0nocc.png")
    if left.stem != "im0" or not path.is_file():
        return {}
    return {"occlusion": np.where(images.read_image(path)[..., 0] == 128, 255, 0).astype(np.uint8)}


@lru_cache(maxsize=64)
def _calibrations_in(folder: Path, _changed_ns: int) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if _CALIBRATION.fullmatch(path.name))
