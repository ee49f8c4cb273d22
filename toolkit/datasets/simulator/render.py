"""From a scene to one camera's linear picture and exact per-pixel truth."""

from functools import cache
from typing import NamedTuple

import numpy as np

from toolkit.base.arrays import Array
from toolkit.datasets.simulator.patterns import noise
from toolkit.datasets.simulator.raster import SOLID, Pinhole, footprints, rasterise
from toolkit.datasets.simulator.scene import NOT_WOOD, Scene, unit
from toolkit.datasets.simulator.shading import MAP_SIDE, Sunlight, shade

_BAND_ROWS = 24
_SUN_DISTANCE_M = 100.0


class Rendering(NamedTuple):
    """One view. The truth is what the ray through each pixel's centre meets.

    radiance: (H, W, 3) float32 linear RGB. nearness: (H, W) float32, 1 / depth in metres.
    owners: (H, W) int32, the limb that shows once needles are taken away, or NOT_WOOD.
    needles: (H, W) bool, where a needle shows.
    """

    radiance: Array
    nearness: Array
    owners: Array
    needles: Array


@cache
def _blotches() -> Array:
    return noise(np.random.default_rng(0), 2.0, largest=1 / 14).ravel()


def cast_sunlight(scene: Scene, distance_m: float) -> Sunlight:
    """The shadow map of the space around the working distance."""
    ahead = -scene.light["sun"][0]
    across = unit(np.cross(ahead, (0.01, 0.02, 1.0)))
    axes = np.stack([across, np.cross(ahead, across), ahead])
    eye_m = np.array([0, 0, distance_m + 0.3]) - ahead * _SUN_DISTANCE_M
    cones, patches = scene.cones.copy(), scene.patches[scene.patches["casts_shadow"] > 0]
    for table, point in ((cones, "start"), (cones, "end"), (patches, "centre")):
        table[point] = (table[point] - eye_m) @ axes.T
    for side in "uv":
        patches[side] = patches[side] @ axes.T
    focal_px = MAP_SIDE * _SUN_DISTANCE_M / (1.0 + 1.6 * distance_m)
    camera = Pinhole(MAP_SIDE, MAP_SIDE, focal_px, focal_px, MAP_SIDE / 2, MAP_SIDE / 2)
    nearness, numbers = (np.empty((MAP_SIDE, MAP_SIDE, 1), kind) for kind in (np.float32, np.int32))
    marks = footprints(cones, patches, camera)
    rasterise(cones, patches, scene.materials, scene.texels, marks, camera, 0, nearness, numbers)
    x, y, z = map(tuple, axes.tolist())
    depth_m = 1 / np.maximum(nearness.ravel(), 1e-6)
    return Sunlight(depth_m, (x, y, z), tuple(eye_m.tolist()), focal_px, _blotches())


def render(scene: Scene, sunlight: Sunlight, camera: Pinhole) -> Rendering:
    shape = (camera.height, camera.width)
    view = Rendering(
        np.empty((*shape, 3), np.float32),
        np.empty(shape, np.float32),
        np.empty(shape, np.int32),
        np.empty(shape, bool),
    )
    tables = (scene.cones, scene.patches, scene.materials, scene.texels)
    marks = footprints(scene.cones, scene.patches, camera)
    owners = np.concatenate([scene.cones["owner"], np.full(len(scene.patches) + 1, NOT_WOOD, np.int32)])
    buffers: list[Array] = [
        np.empty((_BAND_ROWS, camera.width, SOLID + 1), kind) for kind in (np.float32, np.int32)
    ]
    for top in range(0, camera.height, _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        nearness, numbers = (buffer[: camera.height - top] for buffer in buffers)
        rasterise(*tables, marks, camera, top, nearness, numbers)
        shade(*tables, scene.light, sunlight, camera, top, nearness, numbers, view.radiance[band])
        view.nearness[band], view.owners[band] = nearness[..., 0], owners[numbers[..., SOLID]]
        view.needles[band] = numbers[..., 0] != numbers[..., SOLID]
    return view
