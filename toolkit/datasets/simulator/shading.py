"""Linear light from what the rasteriser saw: texture, sun, sky, shadow and gloss."""

import math
from typing import Any, NamedTuple

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.datasets.simulator.raster import SAMPLE_X, SAMPLE_Y, SAMPLES, Pinhole, Vector, cross, dot
from toolkit.datasets.simulator.scene import NEEDLE
from toolkit.datasets.simulator.textures import UNIT

MAP_SIDE = 512  # of the shadow map and of the blotches
_BLOTCH_TEXELS = 24.0


class Sunlight(NamedTuple):
    """The scene as the sun sees it: a square depth map from a distant pinhole.

    axes: rows x, y and z of the sun's camera. eye_m: its position. blotches: tiling unit noise.
    home_m, home_axes: where the scene was built from, which pins bark and stains as the camera moves.
    """

    depth_m: Array
    axes: tuple[Vector, Vector, Vector]
    eye_m: Vector
    focal_px: float
    blotches: Array
    home_m: Vector = (0.0, 0.0, 0.0)
    home_axes: tuple[Vector, Vector, Vector] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


@kernel
def _vector(values: Array) -> Vector:
    return values[0], values[1], values[2]


@kernel
def _plus(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times


@kernel
def _mix(a: Vector, b: Vector, share: float) -> Vector:
    return _plus(a, _plus(b, a, -1.0), share)


@kernel
def _unit(a: Vector) -> Vector:
    return _plus((0.0, 0.0, 0.0), a, 1 / math.sqrt(dot(a, a) + 1e-30))


@kernel
def _corners(x: float, y: float, side: int) -> tuple[tuple[int, float], ...]:
    """The four cells around a point of a tiling square, whose side is a power of two, with weights."""
    column, row = math.floor(x), math.floor(y)
    right, low = x - column, y - row
    x0, x1 = column & (side - 1), (column + 1) & (side - 1)
    y0, y1 = (row & (side - 1)) * side, ((row + 1) & (side - 1)) * side
    return (
        (y0 + x0, (1 - right) * (1 - low)),
        (y0 + x1, right * (1 - low)),
        (y1 + x0, (1 - right) * low),
        (y1 + x1, right * low),
    )


@kernel
def _blotch(blotches: Array, x: float, y: float) -> float:
    total = 0.0
    for cell, weight in _corners(x * _BLOTCH_TEXELS, y * _BLOTCH_TEXELS, MAP_SIDE):
        total += weight * blotches[cell]
    return total


@kernel
def _texture(texels: Array, first: int, side: int, u: float, v: float, footprint: float) -> Vector:
    """Brightness at (u, v), filtered between the two mip levels nearest a footprint; all in tiles."""
    size, level_side = footprint * side, side
    while size >= 2 and level_side > 2:
        first, level_side, size = first + level_side * level_side, level_side >> 1, size * 0.5
    coarse = min(max(size - 1, 0.0), 1.0)
    red = green = blue = 0.0
    for share in (1 - coarse, coarse):
        if share > 0:
            for cell, weight in _corners(u * level_side - 0.5, v * level_side - 0.5, level_side):
                texel = np.uint64(first + cell)
                red += weight * share * texels[texel, 0]
                green += weight * share * texels[texel, 1]
                blue += weight * share * texels[texel, 2]
        first, level_side = first + level_side * level_side, level_side >> 1
    return (red / UNIT) ** 2, (green / UNIT) ** 2, (blue / UNIT) ** 2


@kernel
def _on_cone(cone: Any, home: Vector, point: Vector, sight: Vector) -> tuple[Vector, float, float, float]:
    """The normal, metres along and around the bark, and how foreshortened the bark is."""
    start = _vector(cone["start"])
    axis, offset = _unit(_plus(_vector(cone["end"]), start, -1.0)), _plus(point, start, -1.0)
    along = dot(offset, axis)
    normal = _unit(_plus(offset, axis, -along))
    if cone["owner"] == NEEDLE:
        return normal, 0.0, 0.0, 1.0
    # The angle counts from the side that faces home, which puts the bark's seam out of sight.
    side = _unit(cross(axis, _plus(start, home, -1.0)))
    angle = math.atan2(dot(normal, side), dot(normal, cross(axis, side)))
    return normal, cone["arc"] + along, angle * cone["girth"], abs(dot(normal, sight))


@kernel
def _on_patch(patch: Any, fitted: bool, point: Vector, sight: Vector) -> tuple[Vector, float, float, float]:
    """As `_on_cone`; where the texture is fitted to the patch, positions are in tiles."""
    u, v, offset = _vector(patch["u"]), _vector(patch["v"]), _plus(point, _vector(patch["centre"]), -1.0)
    normal = _unit(cross(u, v))
    facing = dot(normal, sight)
    if facing > 0:
        normal = (-normal[0], -normal[1], -normal[2])
    if fitted:
        along_u, along_v = dot(offset, u) / dot(u, u), dot(offset, v) / dot(v, v)
        return normal, 0.5 + 0.5 * along_u, 0.5 + 0.5 * along_v, abs(facing) * 4 * dot(v, v)
    # Ground at a grazing angle is filtered along its length, or it would alias between the views.
    return normal, dot(offset, _unit(u)), dot(offset, _unit(v)), abs(facing) * math.sqrt(abs(facing))


@kernel
def _at_home(sunlight: Sunlight, point: Vector) -> tuple[float, float]:
    """Two coordinates of a point that do not depend on where the camera is."""
    offset, (x, y, z) = _plus(point, sunlight.home_m, -1.0), sunlight.home_axes
    return dot(offset, x) + dot(offset, z), dot(offset, y)


@kernel
def _sun_share(sunlight: Sunlight, light: Any, point: Vector, normal: Vector) -> float:
    """How much of the sun reaches a point, past the scene and the canopy above it."""
    offset = _plus(_plus(point, normal, 0.008), sunlight.eye_m, -1.0)
    x, y, z = dot(offset, sunlight.axes[0]), dot(offset, sunlight.axes[1]), dot(offset, sunlight.axes[2])
    share = 1.0
    if light["canopy"] > 0:
        gap = _blotch(sunlight.blotches, x / light["dapple_m"], y / light["dapple_m"])
        share = min(max(0.5 + 2.5 * (gap + 2 - 4 * light["canopy"]), 0.0), 1.0)
    column, row = (x * sunlight.focal_px / z + MAP_SIDE / 2, y * sunlight.focal_px / z + MAP_SIDE / 2)
    if share > 0 and 0 <= column < MAP_SIDE - 1 and 0 <= row < MAP_SIDE - 1:
        lit = 0.0
        for cell, weight in _corners(column, row, MAP_SIDE):
            lit += weight * min(max((sunlight.depth_m[cell] - z) * 60 + 1.6, 0.0), 1.0)
        share *= lit
    return share


@kernel
def shade(
    cones: Array,
    patches: Array,
    materials: Array,
    texels: Array,
    lights: Array,
    sunlight: Sunlight,
    camera: Pinhole,
    top: int,
    nearness: Array,
    numbers: Array,
    radiance: Array,
) -> None:
    """Fills radiance (rows, W, 3). A primitive is shaded once a pixel, amid the samples that it covers."""
    light = lights[0]
    sun, sky, sun_colour = _vector(light["sun"]), _vector(light["sky_colour"]), _vector(light["sun_colour"])
    for row in range(len(radiance)):
        for column in range(camera.width):
            total, done = (0.0, 0.0, 0.0), 0
            for sample in range(SAMPLES):
                if done >> sample & 1:
                    continue
                number, count, x, y, near = numbers[row, column, sample], 0, 0.0, 0.0, 0.0
                for other in range(sample, SAMPLES):
                    if numbers[row, column, other] == number:
                        count, done = count + 1, done | 1 << other
                        x, y = x + SAMPLE_X[other], y + SAMPLE_Y[other]
                        near += nearness[row, column, other]
                if number < 0:
                    total = _plus(total, sky, count / SAMPLES)
                    continue
                depth = count / near
                ray_x = (column + x / count - camera.cx_px) / camera.fx_px
                ray = (ray_x, (top + row + y / count - camera.cy_px) / camera.fy_px, 1.0)
                point, sight = _plus((camera.x_m, 0.0, 0.0), ray, depth), _unit(ray)
                if number < len(cones):
                    cone = cones[number]
                    material, tone, sheer = materials[cone["material"]], cone["tone"], cone["owner"] == NEEDLE
                    normal, u, v, facing = _on_cone(cone, sunlight.home_m, point, sight)
                else:
                    patch = patches[number - len(cones)]
                    material, tone = materials[patch["material"]], patch["tone"]
                    sheer = material["tile_m"] == 0
                    normal, u, v, facing = _on_patch(patch, sheer, point, sight)

                colour = _vector(material["colour"])
                if material["stain_m"] > 0:
                    where = _at_home(sunlight, point) if sheer else (u, v)
                    scale = 1 / material["stain_m"]
                    stain = _blotch(sunlight.blotches, where[0] * scale, where[1] * scale)
                    colour = _mix(colour, _vector(material["stain"]), min(max(0.2 + 0.5 * stain, 0.0), 1.0))
                if material["contrast"] > 0:
                    footprint = 0.8 * depth / camera.fx_px / math.sqrt(facing + 1e-9)
                    if not sheer:
                        scale, shift = 1 / material["tile_m"], material["shift"]
                        u, v, footprint = u * scale + shift, v * scale + 7 * shift, footprint * scale
                    grain = _texture(texels, material["first_texel"], material["side"], u, v, footprint)
                    grain = _mix((1.0, 1.0, 1.0), grain, material["contrast"])
                    colour = (colour[0] * grain[0], colour[1] * grain[1], colour[2] * grain[2])

                lit, shine = (1.0, 1.0, 1.0), 0.0
                if material["glow"] < 1:
                    lit = _mix(
                        _vector(light["bounce_colour"]), sky, 0.5 + dot(normal, _vector(light["up"])) / 2
                    )
                    # Leaves and needles let light through.
                    to_sun = 0.25 + 0.55 * abs(dot(normal, sun)) if sheer else dot(normal, sun)
                    if to_sun > 0:
                        share = _sun_share(sunlight, light, point, sun if sheer else normal)
                        lit = _plus(lit, sun_colour, to_sun * share)
                        if material["gloss"] > 0:
                            mirror = max(dot(normal, _unit(_plus(sun, sight, -1.0))), 0.0)
                            shine = material["gloss"] * mirror**24 * share * min(4 * to_sun, 1.0)
                    lit = _mix(lit, (1.0, 1.0, 1.0), material["glow"])
                colour = (colour[0] * lit[0] * tone, colour[1] * lit[1] * tone, colour[2] * lit[2] * tone)
                haze = min(depth * light["haze_per_m"], 0.3) * (material["glow"] < 1)
                total = _plus(total, _mix(_plus(colour, sun_colour, shine), sky, haze), count / SAMPLES)
            for channel in range(3):
                radiance[row, column, channel] = max(total[channel], 0.0)
