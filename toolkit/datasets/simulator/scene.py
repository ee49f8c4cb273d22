"""What a scene is made of, and the stage on which one is put together.

Everything is in metres in the left camera: x right, y down, z forward.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from toolkit.base.arrays import Array
from toolkit.datasets.simulator.textures import TextureName, pick_texture, texture

NOT_WOOD, NEEDLE = -1, -2

# The hull of two spheres. `arc` is the length of the tube before it, `girth` the radius that bark wraps
# around, and `owner` a limb's index, NOT_WOOD or NEEDLE.
CONE = np.dtype(
    [(name, "f8", 3) for name in ("start", "end")]
    + [(name, "f8") for name in ("start_radius", "end_radius", "arc", "girth", "tone")]
    + [("material", "i4"), ("owner", "i4")]
)
# The rectangle centre + a * u + b * v for |a|, |b| <= 1. A `coarse` one is drawn from pixel centres alone.
PATCH = np.dtype(
    [(name, "f8", 3) for name in ("centre", "u", "v")]
    + [("tone", "f8"), ("material", "i4"), ("casts_shadow", "i2"), ("coarse", "i2")]
)
# `tile_m` is the size of one repeat of the texture; 0 fits it once to a patch, cut out by its opacity.
# `stain` replaces `colour` in blotches of about `stain_m`. `glow` is the share that ignores the light.
MATERIAL = np.dtype(
    [(name, "f8", 3) for name in ("colour", "stain")]
    + [(name, "f8") for name in ("tile_m", "shift", "contrast", "stain_m", "gloss", "glow")]
    + [("first_texel", "i8"), ("side", "i8")]
)
# `sun` points at the sun. `canopy` is the share of it that unseen foliage blocks, in blotches of `dapple_m`.
LIGHT = np.dtype(
    [(name, "f8", 3) for name in ("sun", "up", "sun_colour", "sky_colour", "bounce_colour")]
    + [(name, "f8") for name in ("canopy", "dapple_m", "haze_per_m")]
)


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True) + 1e-30)


def arc_lengths(points: Array) -> Array:
    """The distance along a line (n, d) at each of its points."""
    return np.concatenate([[0.0], np.cumsum(np.sqrt(np.square(points[1:] - points[:-1]).sum(axis=1)))])


@dataclass(frozen=True, eq=False)
class Limb:
    """A trunk or branch: its axis (n, 3) from the root end, and radii (n,).

    A limb with a parent starts on the parent's axis, inside the wood.
    """

    axis_m: Array
    radius_m: Array
    label: str
    material: int
    parent: "Limb | None" = None

    @property
    def length_m(self) -> float:
        return float(arc_lengths(self.axis_m)[-1])

    def at(self, arc_m: Array) -> tuple[Array, Array, Array]:
        """Points (n, 3), directions (n, 3) and radii (n,) at distances along the axis."""
        knots = arc_lengths(self.axis_m)
        piece = np.searchsorted(knots[1:-1], arc_m)
        step = self.axis_m[piece + 1] - self.axis_m[piece]
        share = (arc_m - knots[piece]) / (knots[piece + 1] - knots[piece])
        points = self.axis_m[piece] + step * share[:, None]
        return points, unit(step), np.interp(arc_m, knots, self.radius_m)


def reshaped(limbs: Sequence[Limb], axes_m: Iterable[Array]) -> tuple[Limb, ...]:
    """The limbs along other axes. A parent comes before its children."""
    made: dict[Limb, Limb] = {}
    for limb, axis_m in zip(limbs, axes_m, strict=True):
        made[limb] = Limb(axis_m, limb.radius_m, limb.label, limb.material, limb.parent and made[limb.parent])
    return tuple(made.values())


class Scene(NamedTuple):
    """Tables of CONE, PATCH and MATERIAL, one LIGHT, the texels, and the limbs that own the wood."""

    cones: Array
    patches: Array
    materials: Array
    light: Array
    texels: Array
    limbs: tuple[Limb, ...]


class Stage:
    """A scene under construction, with what every part needs to know about the shot.

    right, down, ahead: the world's level axes, as the tilted camera sees them.
    half_view: the tangents of half the horizontal and vertical field of view.
    """

    def __init__(self, rng: Generator, distance_m: float, half_view: tuple[float, float], hard: bool) -> None:
        self.rng, self.distance_m, self.half_view, self.hard = rng, distance_m, half_view, hard
        pitch, roll = np.clip(rng.normal(0, (0.26, 0.14) if hard else (0.15, 0.06)), -0.5, 0.5)
        self.down = np.array([np.sin(roll) * np.cos(pitch), np.cos(roll) * np.cos(pitch), np.sin(pitch)])
        self.right = np.array([np.cos(roll), -np.sin(roll), 0.0])
        self.ahead = np.cross(self.right, self.down)
        self.light = np.zeros(1, LIGHT)
        self.limbs: list[Limb] = []
        self._cones = [np.empty(0, CONE)]
        self._patches = [np.empty(0, PATCH)]
        self._materials: list[tuple[object, ...]] = []
        self._first_texels: dict[TextureName, int] = {}

    def place(self, right_m: float, down_m: float, ahead_m: float) -> Array:
        """A point given along the world's level axes."""
        return right_m * self.right + down_m * self.down + ahead_m * self.ahead

    def in_view(self, x: float, y: float, depth_m: float) -> Array:
        """The point at a depth that appears at x and y, each from -1 to 1 across the frame."""
        return np.array([x * self.half_view[0], y * self.half_view[1], 1.0]) * depth_m

    def between(self, low: float, high: float) -> float:
        """A random scale: uniform in its logarithm."""
        return float(low * (high / low) ** self.rng.random())

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *names: str) -> str:
        return names[self.rng.integers(len(names))]

    def vary(self, colour: ArrayLike, brightness: float = 0.3, hue: float = 0.1) -> Array:
        return np.asarray(colour) * np.exp(self.rng.normal(0, brightness) + self.rng.normal(0, hue, 3))

    def material(
        self,
        pattern: str,
        colour: Array,
        tile_m: float = 0.0,
        *,
        contrast: float = 1.0,
        stain: Array | None = None,
        stain_m: float = 1.0,
        gloss: float = 0.0,
        glow: float = 0.0,
    ) -> int:
        """Adds a material and gives its index. `colour` is its mean linear reflectance."""
        name = pick_texture(self.rng, pattern)
        if name not in self._first_texels:
            self._first_texels[name] = sum(len(texture(other)[0]) for other in self._first_texels)
        look = (tile_m, self.rng.random(), contrast, stain_m, gloss, glow)
        where = (self._first_texels[name], texture(name)[1])
        self._materials.append((colour, colour if stain is None else stain, *look, *where))
        return len(self._materials) - 1

    def add_limb(self, limb: Limb) -> Limb:
        self.add_tube(limb.axis_m, limb.radius_m, limb.material, len(self.limbs))
        self.limbs.append(limb)
        return limb

    def add_tube(self, axis_m: Array, radius_m: ArrayLike, material: int, owner: int = NOT_WOOD) -> None:
        radii = np.broadcast_to(radius_m, len(axis_m))
        cones = self._add_cones(axis_m[:-1], axis_m[1:], material, owner)
        cones["start_radius"], cones["end_radius"] = radii[:-1], radii[1:]
        cones["arc"] = arc_lengths(axis_m)[:-1] + self.rng.uniform(0, 10)
        cones["girth"], cones["tone"] = radii[len(radii) // 3], self.rng.uniform(0.8, 1.2)

    def add_needles(self, starts_m: Array, ends_m: Array, radius_m: float, material: int) -> None:
        cones = self._add_cones(starts_m, ends_m, material, NEEDLE)
        cones["start_radius"], cones["end_radius"] = radius_m, radius_m * 0.6
        cones["tone"] = self.rng.uniform(0.55, 1.45, len(cones))

    def _add_cones(self, starts_m: Array, ends_m: Array, material: int, owner: int) -> Array:
        cones = np.zeros(len(starts_m), CONE)
        cones["start"], cones["end"], cones["material"], cones["owner"] = starts_m, ends_m, material, owner
        self._cones.append(cones)
        return cones

    def add_patches(
        self, centres_m: Array, u_m: Array, v_m: Array, material: int, *, shadow: bool = True
    ) -> None:
        """Rectangles with half-sides u_m and v_m; each argument is (3,) or (n, 3)."""
        patches = np.zeros(len(np.atleast_2d(centres_m)), PATCH)
        patches["centre"], patches["u"], patches["v"] = centres_m, u_m, v_m
        patches["tone"] = self.rng.uniform(0.6, 1.4, len(patches)) if centres_m.ndim == 2 else 1.0
        patches["material"], patches["casts_shadow"] = material, shadow
        self._patches.append(patches)

    def finish(self) -> Scene:
        patches = _joined(self._patches)
        # Near things first: what they hide then costs less to draw.
        order = np.argsort(
            np.square(np.abs(patches["centre"]) + np.abs(patches["u"])).sum(axis=1), kind="stable"
        )
        texels = np.concatenate([texture(name)[0] for name in self._first_texels])
        materials = np.array(self._materials, MATERIAL)
        return Scene(_joined(self._cones), patches[order], materials, self.light, texels, tuple(self.limbs))


def _joined(tables: list[Array]) -> Array:
    """np.concatenate, without its slow field-by-field copy of records."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)
