"""What the report may show of a pair, captured as plain data while the pair is in memory."""

import base64
from typing import Any

import cv2
import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.base.images import encode_image
from toolkit.camera.pair import StereoPair
from toolkit.datasets.records import Reference
from toolkit.positioning.branch import Branch
from toolkit.positioning.dense import DenseMap
from toolkit.positioning.mesh import branch_meshes
from toolkit.positioning.settings import FusionSettings
from toolkit.stereo.pictures import scaled_picture

_PICTURE_WH = (480, 360)
_MAX_POINTS = 400
_BINS = 60
_DEPTH_SPAN = 0.25  # the colours and the histogram run this far either side of the branch's distance

Box = tuple[int, int, int, int]


def crop_box(outline: Outline, size_wh: tuple[int, int]) -> Box:
    """Left, top, width and height of a view around the outline, as near 4:3 as the image allows."""
    left, top, right, bottom = np.clip(outline.bounds_px, 0, size_wh * 2)
    scale = max((right - left + 40) / _PICTURE_WH[0], (bottom - top + 40) / _PICTURE_WH[1], 0.25)
    size = np.minimum(np.multiply(_PICTURE_WH, scale), size_wh).astype(int)
    corner = np.clip(((left + right) / 2, (top + bottom) / 2) - size / 2, 0, size_wh - size).astype(int)
    return int(corner[0]), int(corner[1]), int(size[0]), int(size[1])


def photo(pair: StereoPair, outline: Outline) -> dict[str, Any]:
    """The rectified left view around a rectified outline."""
    box = crop_box(outline, pair.rig.size_wh)
    return {
        "box": box,
        "image": data_uri(cropped(pair.left, box, cv2.INTER_AREA)),
        "path": svg_path(outline),
    }


def depth_view(
    pair: StereoPair, dense_map: DenseMap, outline: Outline, fusion: FusionSettings
) -> dict[str, Any]:
    """The depth map around an outline, its samples, and the histogram of all its pixels' depths."""
    samples = dense_map.samples(outline, fusion)
    depths_m = dense_map.samples(outline, FusionSettings("polygon")).depth_m
    middle_m = samples.distance_m or 1.5
    low, high = middle_m * (1 - _DEPTH_SPAN), middle_m * (1 + _DEPTH_SPAN)
    disparity = cropped(dense_map.disparity_px, crop_box(outline, pair.rig.size_wh), cv2.INTER_NEAREST)
    counts, edges = np.histogram(depths_m[np.isfinite(depths_m)], _BINS, (low, high))
    stride = len(samples.kept) // (4 * _MAX_POINTS) + 1
    return {
        "image": data_uri(scaled_picture(pair.rig.depth_m(disparity), low, high, "m", near_is_low=True)),
        "kept": _dots(samples.xy_px[samples.kept][::stride]),
        "rejected": _dots(samples.xy_px[~samples.kept][::stride]),
        "bins_m": ((edges[1:] + edges[:-1]) / 2).round(4).tolist(),
        "counts": counts.tolist(),
        "off_scale": 1 - int(counts.sum()) / max(len(depths_m), 1),
    }


def solids(pair: StereoPair, branches: list[Branch], references: list[Reference | None]) -> dict[str, Any]:
    """Traced branches as meshes, and the true axes and cut points."""
    known = [reference for reference in references if reference]
    return {
        "meshes": [
            {"points": m.points_m.round(4).tolist(), "triangles": m.triangles.tolist(), "colour": m.colour}
            for m in branch_meshes([branch for branch in branches if branch.ok], pair.rig, sections=24)
        ],
        "axes": [np.round(reference.axis_m, 4).tolist() for reference in known if reference.axis_m],
        "cuts": [reference.cut.point_m for reference in known if reference.cut],
    }


def svg_path(outline: Outline) -> str:
    rings = (
        cv2.approxPolyDP(ring.astype(np.float32), 0.7, True)[:, 0] for ring in outline.rings if len(ring)
    )
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in rings)


def _dots(xy_px: Array) -> str:
    return "".join(f"M{x}.5,{y}.5h0" for x, y in xy_px.tolist())


def cropped(image: Array, box: Box, interpolation: int) -> Array:
    left, top, width, height = box
    scale = min(_PICTURE_WH[0] / width, _PICTURE_WH[1] / height)
    size_wh = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(image[top : top + height, left : left + width], size_wh, interpolation=interpolation)


def data_uri(image_rgb: Array) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_image(image_rgb, ".jpg")).decode()
