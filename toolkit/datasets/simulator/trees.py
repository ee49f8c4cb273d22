"""Growing wood: bark, single limbs, forks and whole trees."""

from dataclasses import dataclass

import numpy as np

from toolkit.annotations.outline import BRANCH, TRUNK
from toolkit.base import defaults
from toolkit.base.arrays import Array
from toolkit.datasets.simulator.patterns import BARKS
from toolkit.datasets.simulator.scene import Limb, Stage, unit

THINNEST_M, THICKEST_M = 0.005, 0.060
# Branches stop short of the gap between these, so that none is half in reach.
BEYOND_REACH_M = defaults.REACH_M + 0.3

_WAVES_RAD_M = ((3, 9, 25), (9, 25, 60))  # the least and most of three scales of wander
_BARK_COLOURS = (
    (0.20, 0.12, 0.07),
    (0.24, 0.13, 0.08),
    (0.30, 0.19, 0.12),
    (0.16, 0.14, 0.12),
    (0.08, 0.065, 0.055),
    (0.17, 0.15, 0.07),
    (0.36, 0.33, 0.28),
    (0.14, 0.08, 0.07),
)


@dataclass(frozen=True)
class Habit:
    """How the trees of one scene grow. Angles are in radians, bends in radians a metre.

    whorled: branches leave the trunk in rings. rise: their angle above level. curl: their bend upwards.
    wander: their random bend. kinks: sharp turns a metre. knots: swelling, as a share of the radius.
    forks: side shoots a metre. slender: how much thinner and longer than usual the branches are.
    """

    trunk_bark: int
    branch_bark: int
    whorled: bool
    rise: float
    curl: float
    wander: float
    kinks: float
    knots: float
    forks: float
    slender: float = 1.0


def add_bark(stage: Stage, colour: Array, tile_m: float, *patterns: str) -> int:
    plain = stage.chance(0.3 if stage.hard else 0.04)
    stain = (
        stage.vary((1.4, 1.7, 1.2)) * colour.mean() if stage.chance(0.2) else stage.vary(colour, 0.45, 0.06)
    )
    return stage.material(
        stage.one_of(*patterns),
        colour,
        tile_m,
        contrast=stage.rng.uniform(0.05, 0.3) if plain else stage.rng.uniform(0.55, 1.1),
        stain=colour if plain else stain,
        stain_m=stage.between(0.03, 0.2),
        gloss=stage.rng.uniform(0, 0.12) * stage.chance(0.3),
    )


def choose_habit(stage: Stage, pine: bool, light: float = 1.0) -> Habit:
    """`light` is the share of daylight that gets through the crown to the bark."""
    rng = stage.rng
    colour = stage.vary(_BARK_COLOURS[rng.integers(len(_BARK_COLOURS))], 0.25, 0.06) * light
    trunk_patterns = ("plated", "scaly", "furrowed", "mottled") if pine else (*BARKS, "lenticels")
    branch_patterns = ("mottled", "streaked", "scaly" if pine else "lenticels", "mottled", *BARKS)
    return Habit(
        trunk_bark=add_bark(stage, colour, stage.between(0.25, 0.8), *trunk_patterns),
        branch_bark=add_bark(
            stage, stage.vary(colour, 0.25, 0.06), stage.between(0.15, 0.5), *branch_patterns
        ),
        whorled=pine,
        rise=rng.uniform(-0.15, 0.55) if pine else rng.uniform(0.1, 0.95),
        curl=rng.normal(0.2, 0.4),
        wander=stage.between(0.15, 0.9) * (1 if pine else 1.4),
        kinks=rng.uniform(0, 2.5 if pine else 5) * stage.chance(0.6),
        knots=rng.uniform(0, 0.22) * stage.chance(0.6),
        forks=rng.uniform(0, 3.0 if stage.hard else 1.3) * stage.chance(0.75),
    )


def depth_range_m(stage: Stage, near: bool) -> tuple[float, float]:
    """Where labelled wood, or else the wood behind it, may grow."""
    if near:
        return max(0.5 * stage.distance_m, defaults.NEAREST_M + 0.04), defaults.REACH_M
    return BEYOND_REACH_M, np.inf


def grow_branch(
    stage: Stage,
    habit: Habit,
    start_m: Array,
    heading: Array,
    length_m: float,
    diameter_m: float,
    *,
    parent: Limb | None = None,
    near: bool = True,
) -> Limb | None:
    """Adds a tapered, bent branch, ended where it leaves its depth range; None if too little is left."""
    rng = stage.rng
    step_m = 0.02 if near else 0.07
    count = max(int(length_m / step_m), 3)
    share = np.linspace(0, 1, count + 1)
    waves = np.sin(
        share[1:, None, None] * length_m * rng.uniform(*_WAVES_RAD_M, (3, 3)) + rng.uniform(0, 7, (3, 3))
    )
    bend = rng.normal(0, habit.wander * 0.4, 3) - habit.curl * stage.down
    turns = bend + waves @ (habit.wander * np.array([0.9, 1.3, 2.5 * habit.knots / 0.2]))
    nodes = (rng.random(count) < habit.kinks * step_m) & (share[1:] > 0.2)
    turns = turns * step_m + nodes[:, None] * rng.normal(0, 0.15, (count, 3))
    steps = unit(heading + np.cumsum(turns, axis=0)) * step_m
    axis_m = start_m + np.concatenate([np.zeros((1, 3)), np.cumsum(steps, axis=0)])

    radius_m = diameter_m / 2 * (1 - rng.uniform(0.1, 0.7) * share)
    radius_m[1:] *= 1 + habit.knots * (nodes + rng.normal(0, 0.15, count))
    buried_m = 0.0
    if parent is not None:
        buried_m = parent.radius_m[np.argmin(np.square(parent.axis_m - start_m).sum(axis=1))]
        outside_m = np.maximum(share * count * step_m - buried_m, 0)
        radius_m *= 1 + rng.uniform(0, 0.3) * np.exp(-outside_m / diameter_m)  # the collar
        radius_m = np.minimum(radius_m, 0.95 * buried_m)
    radius_m = radius_m.clip(THINNEST_M / 2, THICKEST_M / 2)

    low_m, high_m = depth_range_m(stage, near)
    kept = int(np.argmin(np.append((axis_m[:, 2] > low_m) & (axis_m[:, 2] < high_m), False)))
    if (kept - 1) * step_m < buried_m + 0.06:
        return None
    return stage.add_limb(Limb(axis_m[:kept], radius_m[:kept], BRANCH, habit.branch_bark, parent))


def grow_forks(stage: Stage, habit: Habit, limb: Limb, near: bool = True, orders: int = 2) -> list[Limb]:
    """Adds side shoots, and theirs in turn. Gives them all, after `limb` itself."""
    rng, length_m, limbs = stage.rng, limb.length_m, [limb]
    count = rng.poisson(habit.forks * length_m) if orders and length_m > 0.2 else 0
    if not count:
        return limbs
    for point, along, radius_m in zip(*limb.at(rng.uniform(0.3, 0.85, count) * length_m), strict=True):
        if radius_m < 0.6 * THINNEST_M:
            continue
        aside = unit(np.cross(along, rng.normal(0, (0.6, 0.6, 1.0))))
        angle = rng.uniform(0.5, 1.2)
        heading = along * np.cos(angle) + aside * np.sin(angle)
        size = (max(length_m * rng.uniform(0.25, 0.65), 0.12), 2 * radius_m * rng.uniform(0.5, 0.9))
        if fork := grow_branch(stage, habit, point, heading, *size, parent=limb, near=near):
            limbs += grow_forks(stage, habit, fork, near, orders - 1)
    return limbs


def grow_trunk(
    stage: Stage, bark: int, through_m: Array, diameter_m: float, span_m: tuple[float, float]
) -> Limb:
    """Adds a leaning, swaying stem through a point, from span_m[0] below it to span_m[1] above."""
    rng = stage.rng
    step_m = max(0.4 * diameter_m, 0.03 * through_m[2])
    height_m = np.linspace(-span_m[0], span_m[1], max(int(sum(span_m) / step_m), 3))[:, None]
    phases = rng.uniform(0, 7, 3)
    sway = np.sin(height_m * rng.uniform(1.5, 6, 3) + phases) - np.sin(phases)
    lean = unit(rng.normal(0, 0.2 if stage.chance(0.15) else 0.05, 3) - stage.down)
    axis_m = through_m + height_m * lean + sway * stage.between(0.003, 0.03)
    taper = (1 - rng.uniform(0.04, 0.16) * height_m[:, 0]).clip(0.25, 1.4)
    radius_m = diameter_m / 2 * taper * (1 + rng.normal(0, 0.012, len(taper)))
    return stage.add_limb(Limb(axis_m, radius_m, TRUNK, bark))


def branch_diameter_m(stage: Stage) -> float:
    """Mostly what a pruner meets, and now and then anything from the thinnest to the thickest."""
    return stage.between(0.009, 0.028) if stage.chance(0.7) else stage.between(0.006, THICKEST_M)


def grow_crown(stage: Stage, habit: Habit, trunk: Limb, arcs_m: Array, near: bool = True) -> list[Limb]:
    """Adds a branch with its forks at each distance along a trunk; those at one distance are a whorl."""
    rng, limbs = stage.rng, []
    azimuth = np.pi * int(rng.integers(2))
    arcs_m = (arcs_m + rng.normal(0, 0.012, len(arcs_m))).clip(0.02, trunk.length_m - 0.02)
    for point, _, radius_m in zip(*trunk.at(arcs_m), strict=True):
        # A drone faces the tree so that the branches it works on lie across its view.
        across = near and stage.chance(0.5 if stage.hard else 0.7)
        azimuth = np.pi * (round(azimuth / np.pi) + 1) + rng.normal(0, 0.35) if across else azimuth + 2.4
        rise = rng.normal(0, 0.03) if stage.chance(0.12) else min(rng.normal(habit.rise, 0.2), 1.15)
        heading = stage.place(np.cos(azimuth), -np.tan(rise), np.sin(azimuth))
        diameter_m = min(max(branch_diameter_m(stage) / habit.slender, 0.007), 1.5 * radius_m)
        length_m = rng.uniform(0.35, 0.8) * habit.slender + rng.uniform(0, 25) * diameter_m + 0.5 * (not near)
        if near and stage.chance(0.07):
            length_m = rng.uniform(0.1, 0.2)  # a stub
        size = (length_m + radius_m, diameter_m)
        if limb := grow_branch(stage, habit, point, unit(heading), *size, parent=trunk, near=near):
            limbs += grow_forks(stage, habit, limb, near, 2 if near else 1)
    return limbs


def grow_tree(stage: Stage, habit: Habit, x: float, below_m: float, count: int) -> list[Limb]:
    """Adds a tree at the working distance, at x across the frame, with `count` branches about the view.

    Gives the trunk, then the branches.
    """
    rng = stage.rng
    diameter_m = stage.between(0.05, 0.26 if habit.whorled else 0.2)
    through_m = stage.in_view(x, 0, stage.distance_m + rng.normal(0.02, 0.06))
    half_m = stage.half_view[1] * stage.distance_m
    trunk = grow_trunk(stage, habit.trunk_bark, through_m, diameter_m, (below_m, half_m + 2))
    levels = max(round(count / rng.uniform(2, 4)), 1) if habit.whorled else count
    heights_m = ((np.arange(levels) + rng.uniform(0.15, 0.85, levels)) / levels * 1.8 - 1) * half_m
    return [trunk, *grow_crown(stage, habit, trunk, below_m + np.sort(np.resize(heights_m, count)))]


def grow_stick(stage: Stage, habit: Habit, middle_m: Array, near: bool = True) -> list[Limb]:
    """Adds a loose branch about a point, at any angle and often level, with its forks."""
    rng = stage.rng
    angle = rng.normal(0, 0.04) + np.pi * rng.integers(2) if stage.chance(0.22) else rng.uniform(0, 2 * np.pi)
    heading = unit(np.array([np.cos(angle), np.sin(angle), rng.normal(0, 0.22)]))
    length_m = rng.uniform(0.3, 0.75) * np.sqrt(middle_m[2])
    start_m = middle_m - heading * length_m / 2
    start_m[2] = np.clip(start_m[2], *np.add(depth_range_m(stage, near), (0.01, -0.01)))
    limb = grow_branch(stage, habit, start_m, heading, length_m, branch_diameter_m(stage), near=near)
    return grow_forks(stage, habit, limb, near) if limb else []
