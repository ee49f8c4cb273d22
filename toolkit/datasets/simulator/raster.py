"""Visibility: which primitive each sample of each pixel sees, and how far away.

Hits are analytic, so depth is exact. A primitive's number is its row in the cones, or the number of
cones plus its row in the patches; -1 is nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.datasets.simulator.scene import NEEDLE

# The pixel's centre, then four more with no two in one row or column.
SAMPLE_X = (0.0, 0.2, 0.4, -0.2, -0.4)
SAMPLE_Y = (0.0, 0.4, -0.2, -0.4, 0.2)
SAMPLES = len(SAMPLE_X)
# One more layer holds what the centre would see without needles.
SOLID = SAMPLES
_NEAR_M = 0.05
# A cone thinner than this is drawn from its distance to the projected axis.
_THIN_PX = 0.9

Vector = tuple[float, float, float]


class Pinhole(NamedTuple):
    """A camera that looks along z from (x_m, 0, 0)."""

    width: int
    height: int
    fx_px: float
    fy_px: float
    cx_px: float
    cy_px: float
    x_m: float = 0.0


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _seen_from(point: Array, x_m: float) -> Vector:
    return point[0] - x_m, point[1], point[2]


@kernel
def _cone_depth(x: float, y: float, a: Vector, b: Vector, radius_a: float, radius_b: float) -> float:
    """The depth at which the ray (x, y, 1) enters the hull of two spheres, or infinity."""
    ray, axis = (x, y, 1.0), (b[0] - a[0], b[1] - a[1], b[2] - a[2])
    taper, ray2 = radius_a - radius_b, dot(ray, ray)
    side2 = dot(axis, axis) - taper * taper
    along, to_a = dot(axis, ray), dot(a, ray)
    start = dot(axis, a) + radius_a * taper
    outside_a = dot(a, a) - radius_a * radius_a
    square = side2 * ray2 - along * along
    linear = side2 * to_a - start * along
    discriminant = linear * linear - square * (side2 * outside_a - start * start)
    if side2 > 0:
        if discriminant < 0:
            return math.inf
        depth = (linear - math.sqrt(discriminant)) / square
        if 0 < depth * along - start < side2:
            return depth
    depth, to_b = math.inf, dot(b, ray)
    for towards, outside in ((to_a, outside_a), (to_b, dot(b, b) - radius_b * radius_b)):
        discriminant = towards * towards - ray2 * outside
        if discriminant > 0:
            depth = min(depth, (towards - math.sqrt(discriminant)) / ray2)
    return depth


@kernel
def tube_depths(points: Array, axis: Array, radii: Array) -> Array:
    """The depth at which the left camera's ray towards each point (n, 3) first meets a tube."""
    depths = np.full(len(points), np.inf)
    for piece in range(len(axis) - 1):
        a, b = _seen_from(axis[piece], 0.0), _seen_from(axis[piece + 1], 0.0)
        for i in range(len(points)):
            x, y = points[i, 0] / points[i, 2], points[i, 1] / points[i, 2]
            depths[i] = min(depths[i], _cone_depth(x, y, a, b, radii[piece], radii[piece + 1]))
    return depths


@kernel
def footprints(cones: Array, patches: Array, camera: Pinhole) -> Array:
    """A row for each primitive in frame: its number, top and bottom; for a cone, its ends and radius."""
    rows = np.empty((len(cones) + len(patches), 8))
    count = 0
    for number in range(len(rows)):
        left = top = math.inf
        right = bottom = -math.inf
        reach = 1.0
        if number < len(cones):
            cone = cones[number]
            a, b = _seen_from(cone["start"], camera.x_m), _seen_from(cone["end"], camera.x_m)
            radius = max(cone["start_radius"], cone["end_radius"])
            nearest = min(a[2], b[2]) - radius
            if nearest < _NEAR_M:
                continue
            slant = math.sqrt(max(dot(a, a) / a[2] ** 2, dot(b, b) / b[2] ** 2))
            reach = max(camera.fx_px, camera.fy_px) * radius / nearest * slant + 0.5
            for column, end in ((3, a), (5, b)):
                x, y = end[0] / end[2] * camera.fx_px, end[1] / end[2] * camera.fy_px
                rows[count, column], rows[count, column + 1] = x + camera.cx_px, y + camera.cy_px
                left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
        else:
            patch = patches[number - len(cones)]
            centre, u, v = _seen_from(patch["centre"], camera.x_m), patch["u"], patch["v"]
            for i, j in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
                z = centre[2] + i * u[2] + j * v[2]
                if z < _NEAR_M:
                    reach = 1e9
                    z = _NEAR_M
                x = (centre[0] + i * u[0] + j * v[0]) / z * camera.fx_px
                y = (centre[1] + i * u[1] + j * v[1]) / z * camera.fy_px
                left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
        top, bottom = max(top + camera.cy_px - reach, 0), min(bottom + camera.cy_px + reach, camera.height)
        if top < bottom and right + camera.cx_px + reach > 0 and left + camera.cx_px - reach < camera.width:
            rows[count, 0], rows[count, 1], rows[count, 2], rows[count, 7] = number, top, bottom, reach
            count += 1
    return rows[:count]


@kernel
def _draw_cone(cone: Any, mark: Array, camera: Pinhole, top: int, nearness: Array, numbers: Array) -> None:
    number, x0, y0, reach = int(mark[0]), mark[3], mark[4], mark[7]
    dx, dy = mark[5] - x0, mark[6] - y0
    per_length2 = 1 / (dx * dx + dy * dy + 1e-12)
    a, b = _seen_from(cone["start"], camera.x_m), _seen_from(cone["end"], camera.x_m)
    radius_a, radius_b, solid = cone["start_radius"], cone["end_radius"], cone["owner"] != NEEDLE
    nearest = 1 / (min(a[2], b[2]) - max(radius_a, radius_b))
    thin = not solid or reach < _THIN_PX + 0.5
    near_a, near_b, per_fx, per_fy = 1 / a[2], 1 / b[2], 1 / camera.fx_px, 1 / camera.fy_px
    samples = min(nearness.shape[2], SAMPLES)
    for y in range(max(math.ceil(mark[1]), top), min(int(mark[2]) + 1, top + len(nearness))):
        first, last = 0.0, 1.0
        if abs(dy) > 1e-6:
            first = min(max((y - reach - y0) / dy, 0.0), 1.0)
            last = min(max((y + reach - y0) / dy, 0.0), 1.0)
        left, right = x0 + min(first * dx, last * dx) - reach, x0 + max(first * dx, last * dx) + reach
        for x in range(max(math.ceil(left), 0), min(int(right) + 1, camera.width)):
            share = min(max(((x - x0) * dx + (y - y0) * dy) * per_length2, 0.0), 1.0)
            if (x - x0 - share * dx) ** 2 + (y - y0 - share * dy) ** 2 > reach * reach:
                continue
            for sample in range(samples):
                also_solid = solid and sample == 0 and samples > 1
                if nearness[y - top, x, SOLID if also_solid else sample] >= nearest:
                    continue
                px, py = x + SAMPLE_X[sample], y + SAMPLE_Y[sample]
                if thin:
                    share = min(max(((px - x0) * dx + (py - y0) * dy) * per_length2, 0.0), 1.0)
                    depth = 1 / (near_a + share * (near_b - near_a))
                    off2 = ((px - x0 - share * dx) * per_fx) ** 2 + ((py - y0 - share * dy) * per_fy) ** 2
                    inside2 = (radius_a + share * (radius_b - radius_a)) ** 2 - off2 * depth * depth
                    if inside2 <= 0:
                        continue
                    near = 1 / (depth - math.sqrt(inside2))
                else:
                    ray_x, ray_y = (px - camera.cx_px) * per_fx, (py - camera.cy_px) * per_fy
                    near = 1 / _cone_depth(ray_x, ray_y, a, b, radius_a, radius_b)
                if near > nearness[y - top, x, sample]:
                    nearness[y - top, x, sample], numbers[y - top, x, sample] = near, number
                if also_solid and near > nearness[y - top, x, SOLID]:
                    nearness[y - top, x, SOLID], numbers[y - top, x, SOLID] = near, number


@kernel
def _over_pixels(form: Vector, scale: float, camera: Pinhole) -> Vector:
    """A linear form of the ray (x, y, 1), scaled, as one of the pixel (column, row, 1)."""
    per_x, per_y = form[0] * scale / camera.fx_px, form[1] * scale / camera.fy_px
    return per_x, per_y, form[2] * scale - per_x * camera.cx_px - per_y * camera.cy_px


@kernel
def _covers(near: float, u: float, v: float, cut_out: bool, texels: Array, first: int, side: int) -> bool:
    """Whether a patch is there at its own coordinates u and v, each given over depth."""
    if abs(u) >= near or abs(v) >= near:
        return False
    half = 0.4999 * side / near
    return not cut_out or texels[first + int((v + near) * half) * side + int((u + near) * half), 3] >= 128


@kernel
def _draw_patch(
    patch: Any,
    material: Any,
    texels: Array,
    mark: Array,
    camera: Pinhole,
    top: int,
    nearness: Array,
    numbers: Array,
) -> None:
    centre = _seen_from(patch["centre"], camera.x_m)
    u, v = _seen_from(patch["u"], 0.0), _seen_from(patch["v"], 0.0)
    volume = dot(centre, cross(u, v))
    if abs(volume) < 1e-15:
        return
    # 1 / depth, and the patch's own two coordinates over depth, are all linear in the pixel.
    to_near = _over_pixels(cross(u, v), 1 / volume, camera)
    to_u = _over_pixels(cross(v, centre), 1 / volume, camera)
    to_v = _over_pixels(cross(centre, u), 1 / volume, camera)
    number, samples = int(mark[0]), min(nearness.shape[2], SAMPLES)
    cut_out, side, first_texel = material["tile_m"] == 0, material["side"], material["first_texel"]
    coarse = patch["coarse"] != 0 and samples > 1
    slack = 0.4 * (abs(to_near[0]) + abs(to_near[1]))
    for y in range(max(math.ceil(mark[1]), top), min(int(mark[2]) + 1, top + len(nearness))):
        left, right = 0.0, camera.width - 1.0
        for form, sign in ((to_u, 1.0), (to_u, -1.0), (to_v, 1.0), (to_v, -1.0)):
            per_x, per_y = to_near[0] + sign * form[0], to_near[1] + sign * form[1]
            rest = per_y * y + to_near[2] + sign * form[2] + 0.5 * (abs(per_x) + abs(per_y))
            if per_x > 0:
                left = max(left, -rest / per_x)
            elif per_x < 0:
                right = min(right, -rest / per_x)
            elif rest < 0:
                right = -1.0
        if left > right:
            continue
        for x in range(math.ceil(left), int(right) + 1):
            pixel = (float(x), float(y), 1.0)
            near = dot(to_near, pixel)
            if coarse:
                furthest = nearness[y - top, x, SOLID]
                for sample in range(1, SAMPLES):
                    furthest = min(furthest, nearness[y - top, x, sample])
                if furthest < near and _covers(
                    near, dot(to_u, pixel), dot(to_v, pixel), cut_out, texels, first_texel, side
                ):
                    for layer in range(SOLID + 1):
                        if near > nearness[y - top, x, layer]:
                            nearness[y - top, x, layer], numbers[y - top, x, layer] = near, number
                continue
            nearest = near + slack
            for sample in range(samples):
                also_solid = sample == 0 and samples > 1
                if nearness[y - top, x, SOLID if also_solid else sample] >= nearest:
                    continue
                pixel = (x + SAMPLE_X[sample], y + SAMPLE_Y[sample], 1.0)
                near = dot(to_near, pixel)
                if not _covers(near, dot(to_u, pixel), dot(to_v, pixel), cut_out, texels, first_texel, side):
                    continue
                if near > nearness[y - top, x, sample]:
                    nearness[y - top, x, sample], numbers[y - top, x, sample] = near, number
                if also_solid and near > nearness[y - top, x, SOLID]:
                    nearness[y - top, x, SOLID], numbers[y - top, x, SOLID] = near, number


@kernel
def rasterise(
    cones: Array,
    patches: Array,
    materials: Array,
    texels: Array,
    marks: Array,
    camera: Pinhole,
    top: int,
    nearness: Array,
    numbers: Array,
) -> None:
    """Fills the band of rows from `top` with 1 / depth and primitive numbers.

    marks: from `footprints`. nearness, numbers: (rows, W, SOLID + 1), or (rows, W, 1) for centres only.
    """
    nearness[:] = 0
    numbers[:] = -1
    for row in range(len(marks)):
        if marks[row, 2] < top or marks[row, 1] >= top + len(nearness):
            continue
        number = int(marks[row, 0])
        if number < len(cones):
            _draw_cone(cones[number], marks[row], camera, top, nearness, numbers)
        else:
            patch = patches[number - len(cones)]
            material = materials[patch["material"]]
            _draw_patch(patch, material, texels, marks[row], camera, top, nearness, numbers)
