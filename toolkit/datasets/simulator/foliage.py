"""Needles, leaves and spurs on branches, and grass."""

from collections.abc import Sequence

import numpy as np

from toolkit.base.arrays import Array
from toolkit.datasets.simulator.scene import Limb, Stage, unit

_GREENS = ((0.05, 0.11, 0.03), (0.04, 0.09, 0.05), (0.10, 0.17, 0.035), (0.025, 0.08, 0.02))
_DEAD = (0.24, 0.13, 0.05)


def choose_green(stage: Stage) -> Array:
    return stage.vary(_GREENS[stage.rng.integers(len(_GREENS))], 0.25, 0.12)


def _sites(stage: Stage, limbs: Sequence[Limb], per_m: float, tufted: bool) -> tuple[Array, Array, Array]:
    """Points on the bark of the limbs' outer parts, with the directions along and out of the wood."""
    rng = stage.rng
    sites = [(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))]
    for limb in limbs:
        length_m, bare = limb.length_m, rng.uniform(0.15 if stage.hard else 0.3, 0.8)
        shares = rng.uniform(bare, 1, rng.poisson(per_m * length_m * (1 - bare) * rng.uniform(0.4, 1.4)))
        if tufted:
            tufts = np.append(rng.uniform(bare, 1, rng.integers(3)), 1.0)
            shares = rng.choice(tufts, len(shares)) - rng.random(len(shares)) * min(0.08 / length_m, bare)
        sites.append(limb.at(shares * length_m))
    points, along, radii = map(np.concatenate, zip(*sites, strict=True))
    outward = unit(np.cross(along, rng.normal(size=along.shape)))
    return points + outward * radii[:, None], along, outward


def add_needles(stage: Stage, limbs: Sequence[Limb], green: Array, per_m: float, radius_m: float) -> None:
    rng = stage.rng
    points, along, outward = _sites(stage, limbs, per_m, tufted=stage.chance(0.5))
    angle = rng.normal(rng.uniform(0.6, 1.2), 0.25, (len(points), 1))
    heading = unit(along * np.cos(angle) + outward * np.sin(angle) + stage.down * rng.uniform(0, 0.4))
    length_m = stage.between(0.05, 0.2) * rng.uniform(0.6, 1.15, (len(points), 1))
    dead = stage.vary(_DEAD)
    colour, stain = (
        (dead, dead) if stage.chance(0.08) else (green, dead if stage.chance(0.2) else green * 1.6)
    )
    material = stage.material(
        "leaf", colour, contrast=0, stain=stain, stain_m=0.3, gloss=rng.uniform(0, 0.06)
    )
    stage.add_needles(points, points + heading * length_m, radius_m, material)


def add_leaves(stage: Stage, limbs: Sequence[Limb], green: Array, per_m: float, length_m: float) -> None:
    rng = stage.rng
    points, along, outward = _sites(stage, limbs, per_m, tufted=False)
    heading = unit(outward + 0.5 * along + stage.down * rng.uniform(0, 0.9))
    half_m = length_m / 2 * rng.uniform(0.6, 1.2, (len(points), 1))
    across = unit(np.cross(heading, rng.normal(size=points.shape) + stage.down * 0.7))
    stain = stage.vary((0.35, 0.22, 0.03)) if stage.chance(0.2) else green * 1.7
    material = stage.material("leaf", green * 1.3, stain=stain, stain_m=0.15, gloss=rng.uniform(0, 0.15))
    width = rng.uniform(0.35, 0.8)
    stage.add_patches(points + heading * half_m * 1.1, heading * half_m, across * half_m * width, material)


def add_spurs(stage: Stage, limbs: Sequence[Limb], bark: int) -> None:
    """Buds and dead twiglets, too small to count as branches."""
    points, along, outward = _sites(stage, limbs, stage.between(10, 60), tufted=False)
    length_m = stage.between(0.005, 0.025) * stage.rng.uniform(0.4, 1.6, (len(points), 1))
    stage.add_needles(
        points, points + (outward + 0.7 * along) * length_m, stage.between(0.0007, 0.0016), bark
    )


def add_grass(stage: Stage, ground_m: float, colour: Array) -> None:
    """Clumps of tall blades on the ground, `ground_m` below the camera."""
    rng = stage.rng
    ahead_m = rng.uniform(1.5, 9, (rng.integers(10, 90), 1))
    clumps = ahead_m * (stage.ahead + stage.right * rng.uniform(-0.8, 0.8, ahead_m.shape))
    roots = np.repeat(clumps, 40, axis=0) + stage.down * ground_m
    spread = rng.normal(0, 0.3, roots.shape)
    blades = (spread - stage.down) * rng.uniform(0.1, 0.5, (len(roots), 1))
    roots += spread * 0.2
    stage.add_needles(roots, roots + blades, 0.0018, stage.material("leaf", colour, contrast=0))
