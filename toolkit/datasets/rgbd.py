"""RGB-D frames with the depth of their wood, as a data set holds them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rgbd import CUT_OFF_M, D435_FOCAL_PX, d435
from toolkit.datasets.store import Dataset, StoredPair

DEPTH, WOOD, HIDDEN = "depth", "wood", "hidden"  # layers
FORM, NOVELTY, SEEN, UNSEEN = "form", "forms", "seen", "unseen"  # tags, and the values of the second


@dataclass(frozen=True, eq=False)
class WoodFrame:
    """image: (H, W, 3) RGB. depth_m: as measured, NaN in holes. wood_m: the target, NaN off the wood.

    hidden: bool, the wood that something covers.
    """

    image: Array
    depth_m: Array
    wood_m: Array
    hidden: Array
    focal_px: float

    def resized(self, scale: float) -> WoodFrame:
        size_wh = scaled_size_wh(self.image, scale)
        depth_m, wood_m, hidden = (
            resize_map(values, size_wh) for values in (self.depth_m, self.wood_m, self.hidden.view(np.uint8))
        )
        return WoodFrame(
            resize_image(self.image, size_wh), depth_m, wood_m, hidden > 0, self.focal_px * scale
        )


def scaled_size_wh(image: Array, scale: float) -> tuple[int, int]:
    return max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)


def resize_image(image: Array, size_wh: tuple[int, int]) -> Array:
    shrinks = size_wh[0] < image.shape[1]
    return cv2.resize(image, size_wh, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def resize_map(values: Array, size_wh: tuple[int, int]) -> Array:
    """By the nearest pixel: a mean of two depths would lie on neither surface."""
    return cv2.resize(values, size_wh, interpolation=cv2.INTER_NEAREST_EXACT)


def to_millimetres(depth_m: Array) -> Array:
    """As uint16, with 0 for NaN and for what does not fit."""
    return np.rint(np.where(depth_m < 65.535, depth_m, 0) * 1000).astype(np.uint16)


def wood_layers(depth_m: Array, wood_m: Array, hidden: Array) -> dict[str, Array]:
    return {DEPTH: to_millimetres(depth_m), WOOD: to_millimetres(wood_m), HIDDEN: hidden * np.uint8(255)}


def wood_pairs(dataset: Dataset, split: str) -> list[StoredPair]:
    """The split's RGB-D frames. A set without any offers its simulated stereo pairs."""
    pairs = dataset.assign_splits()
    chosen = [pair for pair in pairs if (pair.folder / "layers" / f"{WOOD}.png").exists()]
    chosen = chosen or [pair for pair in pairs if "simulator" in (pair.record.capture or {})]
    if not chosen:
        raise ToolkitError(
            f"{dataset.path} has no RGB-D frames with the depth of their wood. Add some with "
            "`bt dataset simulate --kind wood` or `bt dataset add RGB --depth DEPTH --wood TARGET`."
        )
    return [pair for pair in chosen if pair.split == split]


def read_frame(pair: StoredPair) -> WoodFrame:
    """One of `wood_pairs`."""
    if "simulator" in (pair.record.capture or {}):
        return _simulated_again(pair)
    depth_m, wood_m = (_metres(_layer(pair, name)) for name in (DEPTH, WOOD))
    focal_px = (pair.rig or d435(pair.size_wh)).fx_px
    return WoodFrame(pair.image(), depth_m, wood_m, (_layer(pair, HIDDEN) > 0) & (wood_m > 0), focal_px)


def _layer(pair: StoredPair, name: str) -> Array:
    values = pair.layer(name)
    if values is None or values.shape != pair.size_wh[::-1]:
        raise ToolkitError(
            f"{pair.folder / 'layers' / name}.png is missing, or is no map of its image's size: "
            "restore it, or delete this frame's folder."
        )
    return values


def _metres(depth_mm: Array) -> Array:
    depth_m = depth_mm * np.float32(0.001)
    depth_m[(depth_mm == 0) | (depth_mm >= round(CUT_OFF_M * 1000))] = np.nan
    return depth_m


@lru_cache(maxsize=128)
def _simulated_again(pair: StoredPair) -> WoodFrame:
    """A simulated stereo pair keeps its seed, so its scene can be drawn once more without foliage."""
    from toolkit.datasets.simulator.depth_sensor import sense_depth
    from toolkit.datasets.simulator.grove import hidden_wood, wood_depth_m
    from toolkit.datasets.simulator.raster import Pinhole
    from toolkit.datasets.simulator.shot import Take

    order, rig, disparity_px = (pair.record.capture or {})["simulator"], pair.rig, pair.disparity_px()
    if rig is None or disparity_px is None:
        raise ToolkitError(f"{pair.folder} has lost its calibration or disparity: simulate it again.")
    take = Take(
        order["seed"], distance_m=order["distance_m"], kind=order["kind"], rig=rig, hard=order["hard"]
    )
    wood_m = wood_depth_m(take.scene, Pinhole(*rig.size_wh, rig.fx_px, rig.fy_px, rig.cx_px, rig.cy_px))
    nearness = (disparity_px + rig.doffs_px) / (rig.fx_px * rig.baseline_m)
    frame = WoodFrame(pair.image(), nearness, wood_m, hidden_wood(wood_m, nearness), rig.fx_px)
    frame = frame.resized(min(D435_FOCAL_PX / rig.fx_px, 1))
    return replace(
        frame, depth_m=sense_depth(frame.depth_m, frame.focal_px, np.random.default_rng(order["seed"]))
    )
