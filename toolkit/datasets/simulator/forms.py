"""Nine forms of broadleaf tree, grown whole. Trees stand at the origin, with y pointing down."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from toolkit.base.arrays import Array
from toolkit.datasets.simulator.scene import unit

UP = np.array([0.0, -1.0, 0.0])
THINNEST_WOOD_M = 0.010  # in diameter; thinner shoots bend aside, and count as foliage
_KNOTS = (15, 11, 7, 5)  # along the stem, the limbs and each order of side branch


@dataclass(frozen=True)
class Form:
    """A habit of growth, after a species. Angles are in radians.

    bole: the bare share of the stem. limbs: how many leave it. spread: their length over the height.
    angle: between a branch and its parent. lift: the turn upwards along a branch; negative weeps.
    crook: its random bend. cone: how much shorter the top limbs are. leader: the stem's share of the height.
    leaf_m, leaf_width: a leaf's length, and its width over that. leaflets: how many grow on one shoot.
    """

    height_m: float
    bole: float
    limbs: int
    spread: float
    angle: float
    lift: float
    crook: float
    cone: float
    leader: float
    leaf_m: float
    leaf_width: float
    leaflets: int
    bark: str
    bark_colour: tuple[float, float, float]
    held_out: bool = False


FORMS = {
    "elm": Form(6.5, 0.45, 7, 0.55, 0.55, -0.3, 0.10, 0.0, 0.5, 0.10, 0.6, 7,
                "furrowed", (0.17, 0.14, 0.11)),
    "maple": Form(5.5, 0.28, 13, 0.40, 0.9, 0.6, 0.10, 0.4, 0.85, 0.12, 1.0, 4,
                  "scaly", (0.2, 0.17, 0.14)),
    "amur-cork": Form(4.2, 0.4, 7, 0.62, 1.1, 0.4, 0.22, 0.1, 0.55, 0.09, 0.45, 9,
                      "furrowed", (0.3, 0.26, 0.2)),
    "black-alder": Form(7.0, 0.16, 22, 0.25, 1.3, 0.2, 0.10, 0.7, 1.0, 0.09, 0.9, 5,
                        "lenticels", (0.09, 0.075, 0.06)),
    "london-plane": Form(6.5, 0.33, 10, 0.45, 1.0, 0.3, 0.2, 0.3, 0.8, 0.16, 1.1, 3,
                         "mottled", (0.34, 0.32, 0.23)),
    "weeping-beech": Form(5.0, 0.4, 12, 0.55, 0.95, -2.2, 0.12, 0.2, 0.9, 0.085, 0.65, 8,
                          "mottled", (0.24, 0.24, 0.23)),
    "sycamore": Form(7.0, 0.25, 9, 0.48, 0.85, 0.1, 0.27, 0.35, 0.85, 0.18, 1.05, 3,
                     "plated", (0.42, 0.39, 0.33)),
    "walnut": Form(5.5, 0.38, 6, 0.6, 0.8, 0.25, 0.18, 0.1, 0.6, 0.12, 0.38, 11,
                   "furrowed", (0.11, 0.09, 0.075), held_out=True),
    "shagbark-hickory": Form(7.5, 0.22, 17, 0.28, 1.15, -0.6, 0.2, 0.2, 1.0, 0.17, 0.45, 5,
                             "streaked", (0.22, 0.2, 0.18), held_out=True),
}  # fmt: skip


class Order(NamedTuple):
    """The branches of one order: axes (n, knots, 3) from the root end, and radii (n, knots)."""

    axis_m: Array
    radius_m: Array

    def at(self, which: Array, share: Array) -> tuple[Array, Array, Array]:
        """Points, directions and radii at shares of the lengths of the branches `which`."""
        knot, rest = np.divmod(share.clip(0, 0.9999) * (self.axis_m.shape[1] - 1), 1)
        knot = knot.astype(int)
        step = self.axis_m[which, knot + 1] - self.axis_m[which, knot]
        return self.axis_m[which, knot] + step * rest[:, None], unit(step), self.radius_m[which, knot + 1]

    @property
    def length_m(self) -> Array:
        return np.linalg.norm(np.diff(self.axis_m, axis=1), axis=2).sum(axis=1)


class Tree(NamedTuple):
    """wood: the stem, then each order. shoots_m: (n, 2, 3) ends. leaves_m: (n, 3, 3) centre, half sides."""

    wood: list[Order]
    shoots_m: Array
    leaves_m: Array
    height_m: float
    crown_radius_m: float


def _grow(
    rng: Generator, starts: tuple[Array, Array, Array], length_m: Array, knots: int, lift: float, crook: float
) -> Order:
    """Tapered, bent branches from points, headings and radii."""
    start_m, heading, radius_m = starts
    turns = rng.normal(0, crook, (len(start_m), knots - 1, 3)) + UP * lift / knots
    steps = unit(heading[:, None] + turns.cumsum(axis=1)) * (length_m / (knots - 1))[:, None, None]
    axis_m = np.concatenate([start_m[:, None], steps], axis=1).cumsum(axis=1)
    axis_m[:, 1:, 1] = np.minimum(axis_m[:, 1:, 1], -0.1)
    taper = 1 - rng.uniform(0.6, 0.8, (len(start_m), 1)) * np.linspace(0, 1, knots)
    return Order(axis_m, np.maximum(radius_m[:, None] * taper, THINNEST_WOOD_M / 2))


def _aside(rng: Generator, along: Array, angle: float) -> Array:
    """Headings at about `angle` to `along`, in any direction around it."""
    outward = unit(np.cross(along, rng.normal(size=along.shape)))
    angles = rng.normal(angle, 0.18, (len(along), 1))
    return along * np.cos(angles) + outward * np.sin(angles)


def _foliage(rng: Generator, form: Form, wood: list[Order], leafiness: float) -> tuple[Array, Array]:
    sites = []
    for order, bare in zip(wood, (0.6, 0.35, 0.15, 0.0), strict=True):
        per_m = leafiness * 0.85 / (form.leaflets * form.leaf_m**2 * form.leaf_width)
        which = np.repeat(np.arange(len(order.axis_m)), rng.poisson(order.length_m * (1 - bare) * per_m))
        sites.append(order.at(which, rng.uniform(bare, 1, len(which)))[:2])
    root_m, along = (np.concatenate(part) for part in zip(*sites, strict=True))
    shoot_m = unit(_aside(rng, along, 1.0) + UP * min(form.lift, 0) * 0.3) * rng.uniform(
        0.1, 0.4, (len(along), 1)
    )
    stalks_m = np.repeat(shoot_m, form.leaflets, axis=0)
    base_m = np.repeat(root_m, form.leaflets, axis=0) + stalks_m * rng.uniform(0.2, 1, (len(stalks_m), 1))
    heading = unit(_aside(rng, unit(stalks_m), 0.9) - UP * rng.uniform(0.1, 0.9))
    half_m = form.leaf_m / 2 * rng.uniform(0.8, 1.2) * rng.uniform(0.65, 1.2, (len(heading), 1))
    across = unit(np.cross(heading, rng.normal(size=heading.shape) + UP * 0.7))
    leaves_m = np.stack(
        [base_m + heading * half_m, heading * half_m, across * half_m * form.leaf_width], axis=1
    )
    return np.stack([root_m, root_m + shoot_m], axis=1), leaves_m


def grow(form: Form, rng: Generator) -> Tree:
    """One tree, from a sapling's size to half as large again as the form's, and from nearly bare to dense."""
    height_m = form.height_m * rng.uniform(0.35, 1.3)
    foot = (
        np.zeros((1, 3)),
        unit(UP + rng.normal(0, 0.05, (1, 3))),
        np.array([height_m * rng.uniform(0.014, 0.026)]),
    )
    wood = [_grow(rng, foot, np.array([height_m * form.leader]), _KNOTS[0], 0.4, form.crook * 0.25)]
    count = round(form.limbs * rng.uniform(0.8, 1.25))
    rank = (np.arange(count) + rng.random(count)) / count
    point_m, _, radius_m = wood[0].at(np.zeros(count, int), form.bole + (1 - form.bole) * rank)
    azimuth = 2.4 * np.arange(count) + rng.normal(0, 0.4, count)
    tilt = rng.normal(form.angle, 0.15, count) * (1 - 0.45 * rank**3)
    heading = np.stack(
        [np.sin(tilt) * np.cos(azimuth), -np.cos(tilt), np.sin(tilt) * np.sin(azimuth)], axis=1
    )
    length_m = height_m * form.spread * (1 - form.cone * rank) * rng.uniform(0.75, 1.15, count)
    radius_m = np.minimum(radius_m * 0.9, length_m * rng.uniform(0.014, 0.024, count))
    wood.append(_grow(rng, (point_m, heading, radius_m), length_m, _KNOTS[1], form.lift, form.crook))
    for knots, per_m in zip(_KNOTS[2:], (1.4, 1.1), strict=True):
        lengths_m = wood[-1].length_m
        which = np.repeat(np.arange(len(lengths_m)), np.ceil(lengths_m * per_m - 0.4).astype(int))
        share = rng.uniform(0.25, 0.9, len(which))
        point_m, along, radius_m = wood[-1].at(which, share)
        starts = (
            point_m,
            _aside(rng, along, 0.4 + 0.4 * form.angle),
            radius_m * rng.uniform(0.55, 0.85, len(which)),
        )
        length_m = lengths_m[which] * (1 - 0.5 * share) * rng.uniform(0.4, 0.75, len(which))
        wood.append(_grow(rng, starts, length_m, knots, form.lift * 0.7, form.crook))
    leafiness = rng.uniform(0.02, 0.4) if rng.random() < 0.15 else rng.uniform(0.6, 2.0)
    tips_m = wood[1].axis_m[:, -1]
    crown_radius_m = float(np.hypot(tips_m[:, 0], tips_m[:, 2]).mean()) + 0.4
    return Tree(wood, *_foliage(rng, form, wood, leafiness), height_m, crown_radius_m)
