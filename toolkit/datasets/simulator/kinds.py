"""The kinds of scene: a pine stand, an orchard, a room, and sticks before a backdrop."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from toolkit.base import defaults
from toolkit.base.arrays import Array
from toolkit.datasets.simulator import foliage, props, trees
from toolkit.datasets.simulator.scene import Limb, Stage, unit

_GROUNDS = {"grass": (0.09, 0.14, 0.04), "litter": (0.22, 0.14, 0.07), "gravel": (0.2, 0.18, 0.15)}
_BACKDROPS = {
    **_GROUNDS,
    "foliage": (0.06, 0.12, 0.04),
    "brick": (0.28, 0.16, 0.11),
    "planks": (0.3, 0.18, 0.09),
    "tiles": (0.35, 0.35, 0.33),
    "mottled": (0.3, 0.3, 0.28),
    "collage": (0.25, 0.25, 0.25),
}
_SKY_M = 400.0


def set_light(stage: Stage, outdoors: bool) -> None:
    rng, light = stage.rng, stage.light
    azimuth = rng.uniform(0, 2 * np.pi) if outdoors or stage.chance(0.15) else rng.normal(0, 0.8)
    light["sun"] = unit(stage.place(np.sin(azimuth), -np.tan(rng.uniform(0.15, 1.2)), -np.cos(azimuth)))
    light["up"] = -stage.down
    sunny, warmth = stage.chance(0.65), rng.uniform(0, 0.2)
    strength = stage.between(1.0, 3.2) if sunny else stage.between(0.15, 0.7)
    light["sun_colour"] = strength * np.array([1 + warmth, 1, 1 - warmth])
    cool = rng.uniform(0, 0.2) if outdoors else rng.normal(0, 0.08)
    light["sky_colour"] = np.array([1 - cool, 1, 1 + cool]) * 0.85
    light["bounce_colour"] = stage.vary((0.36, 0.35, 0.28), 0.25, 0.05)
    light["canopy"] = rng.uniform(0.15, 0.75) * stage.chance(0.55 if outdoors else 0.15)
    light["dapple_m"] = stage.between(0.25, 2.5)
    light["haze_per_m"] = stage.between(0.0002, 0.003) * outdoors


def _branch_count(stage: Stage) -> int:
    return int(stage.rng.integers(5, 15) if stage.hard else stage.rng.integers(2, 8))


def _add_near_foliage(stage: Stage, limbs: list[Limb], green: Array, pine: bool) -> None:
    if pine:
        per_m = stage.between(500, 2500) if stage.hard else stage.between(150, 1300)
        foliage.add_needles(stage, limbs, green, per_m, stage.rng.uniform(0.0004, 0.0008))
    else:
        per_m = stage.between(35, 120) if stage.hard else stage.between(15, 70)
        foliage.add_leaves(stage, limbs, green, per_m, stage.between(0.04, 0.11))


def add_land(stage: Stage, ground_m: float, green: Array, skyline: str, beyond_m: float = 0.0) -> None:
    """Sky, ground, and the trees too far away to need any depth of their own."""
    rng = stage.rng
    brightness, overcast = stage.between(0.35, 2.2), stage.chance(0.35)
    colour = stage.vary(np.full(3, brightness * (1 + overcast)), 0, 0.04)
    sky = stage.material("sky", colour, contrast=0.12 if overcast else 1, stain_m=0, glow=1)
    centre_m = stage.place(rng.uniform(-1, 1) * _SKY_M, -0.95 * _SKY_M, _SKY_M)
    stage.add_patches(centre_m, stage.right * 3 * _SKY_M, stage.down * 1.05 * _SKY_M, sky, shadow=False)

    pattern = stage.one_of("grass", "litter", "litter", "gravel", "grass")
    colour, stain = stage.vary(_GROUNDS[pattern]), stage.vary(_GROUNDS[stage.one_of(*_GROUNDS)], 0.5)
    ground = stage.material(pattern, colour, stage.between(1.2, 4), stain=stain, stain_m=stage.between(1, 6))
    u = unit(stage.place(rng.normal(), 0, rng.normal())) * 900
    stage.add_patches(stage.down * ground_m, u, np.cross(u, stage.down), ground, shadow=False)
    if stage.chance(0.5):
        foliage.add_grass(stage, ground_m, colour * 1.4)

    wooded = stage.chance(0.8 if skyline == "conifer" else 0.5)
    nearest_m = max(stage.between(7, 12) if wooded else stage.between(8, 25), beyond_m)
    tall_m = stage.between(6, 16) if wooded else stage.between(3, 9)
    for layer in range(4):
        pattern = skyline if stage.chance(0.8) else stage.one_of("conifer", "crown", "bare")
        colour = stage.vary(0.07 * (green / green.mean()) ** 0.15, 0.35, 0.07)
        material = stage.material(pattern, colour, stain=colour * 0.3, stain_m=1.5, glow=0.3)
        count = rng.integers(5, 14) * (1 + layer // 2)
        ahead_m = nearest_m * 1.35**layer * rng.uniform(1, 1.6, (count, 1))
        half_m = tall_m / 2 * rng.uniform(0.4, 1.2, (count, 1))
        sunk = rng.uniform(0, 1.3, (count, 1)) * (rng.random((count, 1)) < 0.35)  # tops serve as scrub
        bearing = stage.ahead + stage.right * rng.uniform(-1.2, 1.2, (count, 1)) * stage.half_view[0]
        across_m = stage.right * half_m * rng.choice([-1, -0.8, 0.8, 1], (count, 1))
        centres_m = bearing * ahead_m + stage.down * (ground_m - half_m * (1 - sunk))
        stage.add_patches(centres_m, across_m, stage.down * half_m, material, shadow=False)


def _add_neighbours(stage: Stage, habit: trees.Habit, ground_m: float) -> list[Limb]:
    """Whole trees beyond reach. Gives their branches."""
    rng, limbs = stage.rng, []
    for _ in range(rng.integers(1, 8)):
        through_m = stage.in_view(rng.uniform(-1.1, 1.1), 0, stage.between(4.2, 10))
        below_m, above_m = max(ground_m - through_m @ stage.down, 0.3) + 0.1, 0.5 * through_m[2]
        trunk = trees.grow_trunk(
            stage, habit.trunk_bark, through_m, stage.between(0.06, 0.25), (below_m, above_m)
        )
        levels_m = rng.uniform(0.7, below_m + above_m, rng.integers(4, 9) * (1 if habit.whorled else 3))
        limbs += trees.grow_crown(
            stage, habit, trunk, np.repeat(levels_m, 3 if habit.whorled else 1), near=False
        )
    return limbs


def _outdoors(stage: Stage, pine: bool) -> None:
    rng = stage.rng
    set_light(stage, outdoors=True)
    habit = trees.choose_habit(stage, pine, light=stage.between(0.25, 1) if stage.chance(0.6) else 1)
    green, count = foliage.choose_green(stage), _branch_count(stage)
    if stage.hard and stage.chance(0.35):  # never pruned
        habit, count = replace(habit, slender=rng.uniform(1.2, 1.8)), 2 * count
    middle_m = stage.distance_m * stage.down[2]
    ground_m = max(middle_m, 0) + max(stage.between(0.9, 2.8), stage.half_view[1] * stage.distance_m + 0.3)
    below_m = ground_m - middle_m + 0.3
    x = rng.uniform(-0.6, 0.6) if stage.chance(0.88) else rng.choice([-1, 1]) * rng.uniform(0.8, 1.1)
    trunk, *limbs = trees.grow_tree(stage, habit, x, below_m, count)
    if stage.chance(0.5 if stage.hard else 0.2):  # a neighbour reaches in and crosses
        beside = -np.sign(x) * rng.uniform(0.7, 1.3)
        limbs += trees.grow_tree(stage, habit, beside, below_m, int(rng.integers(2, 5)))[1:]
    in_leaf = pine or stage.chance(0.55)
    if in_leaf and stage.chance(0.85):
        _add_near_foliage(stage, [limb for limb in limbs if stage.chance(0.8)], green, pine)
    if stage.chance(0.3 if pine else 0.6):
        foliage.add_spurs(stage, limbs, habit.branch_bark)
    if in_leaf and stage.chance(0.5):  # the crown overhead, which shades the view and hangs into it
        above_m = below_m + stage.half_view[1] * stage.distance_m + rng.uniform(0.1, 0.9, rng.integers(4, 10))
        _add_near_foliage(stage, trees.grow_crown(stage, habit, trunk, above_m), green, pine)
    if stage.chance(0.12):
        props.add_tape(stage, trunk, below_m + rng.uniform(-0.4, 0.4))
    for _ in range(rng.integers(1, 4) * stage.chance(0.08 if pine else 0.3)):
        props.add_cable(stage, stage.distance_m + rng.uniform(0, 2))
        props.add_pole(stage, stage.distance_m + rng.uniform(0.2, 4), ground_m)

    far_limbs = _add_neighbours(stage, replace(habit, forks=1.2), ground_m)
    if pine:
        foliage.add_needles(stage, far_limbs, green, stage.between(200, 600), rng.uniform(0.0009, 0.0018))
    elif in_leaf:
        foliage.add_leaves(stage, far_limbs, green, stage.between(30, 120), stage.between(0.07, 0.14))
    add_land(stage, ground_m, green, "conifer" if pine else "crown" if in_leaf else "bare")


def _add_specimens(stage: Stage, habit: trees.Habit, below_m: float, tree_chance: float) -> list[Limb]:
    """A stem with its branches, or a few loose branches, at the working distance."""
    rng, limbs = stage.rng, []
    if stage.chance(tree_chance):
        limbs = trees.grow_tree(stage, habit, rng.uniform(-0.5, 0.5), below_m, _branch_count(stage))[1:]
    else:
        for _ in range(rng.integers(1, 7 if stage.hard else 4)):
            x, y = rng.uniform(-0.5, 0.5, 2)
            limbs += trees.grow_stick(
                stage, habit, stage.in_view(x, y, stage.distance_m + rng.normal(0, 0.07))
            )
    if stage.chance(0.7 if stage.hard else 0.45):
        leafy = [limb for limb in limbs if stage.chance(0.7)]
        _add_near_foliage(stage, leafy, foliage.choose_green(stage), pine=stage.chance(0.85))
    return limbs


def _indoors(stage: Stage) -> None:
    rng = stage.rng
    set_light(stage, outdoors=False)
    floor_m = max(stage.distance_m * stage.down[2], 0) + stage.half_view[1] * stage.distance_m
    floor_m += rng.uniform(0.2, 0.7)
    back_m = stage.distance_m + rng.uniform(1.4, 4)
    walls = stage.material(
        stage.one_of("mottled", "mottled", "mottled", "brick", "planks", "tiles"),
        stage.vary((0.55, 0.53, 0.48), 0.25, 0.08),
        stage.between(1, 2.5),
        contrast=stage.between(0.04, 0.8),
        stain=stage.vary((0.45, 0.45, 0.42), 0.1, 0.02),
        stain_m=3,
    )
    pattern = stage.one_of("tiles", "planks", "mottled", "gravel")
    floor = stage.material(pattern, stage.vary((0.22, 0.19, 0.16)), stage.between(0.5, 2), contrast=0.6)
    side_m = stage.distance_m * stage.half_view[0] + rng.uniform(0.8, 3, 2)
    for centre_m, u, v, material in (
        (stage.ahead * back_m, stage.right, stage.down, walls),
        (stage.right * side_m[0], stage.ahead, stage.down, walls),
        (-stage.right * side_m[1], stage.ahead, stage.down, walls),
        (-stage.down * (stage.distance_m + 0.6), stage.right, stage.ahead, walls),
        (stage.down * floor_m, stage.right, stage.ahead, floor),
    ):
        stage.add_patches(centre_m, u * 20, v * 20, material, shadow=False)
    for index in range(rng.integers(5)):  # posters, doors and windows
        centre_m = stage.place(rng.uniform(-0.6, 0.6) * back_m, rng.uniform(-1.2, 0.4), back_m - 0.01 * index)
        window = stage.chance(0.25)
        face = stage.material("sky", np.full(3, 2.0), glow=1) if window else props.add_finish(stage)
        half_sides_m = np.stack([stage.right, stage.down, stage.ahead]) * [[rng.uniform(0.2, 0.7)]]
        props.add_box(stage, centre_m, half_sides_m * [[1], [rng.uniform(0.7, 1.5)], [0.04]], face)
    for _ in range(rng.integers(2, 9)):
        ahead_m = rng.uniform(stage.distance_m + 0.9, back_m - 0.3)
        props.add_furniture(stage, rng.uniform(-1, 1) * stage.half_view[0] * ahead_m, ahead_m, floor_m)
    for _ in range(rng.integers(4)):
        props.add_cable(stage, stage.distance_m + rng.uniform(-0.2, 1.0))
    for _ in range(rng.integers(3)):
        props.add_pole(stage, stage.distance_m + rng.uniform(-0.1, 1.2), floor_m)

    habit = trees.choose_habit(stage, pine=stage.chance(0.7))
    limbs = _add_specimens(stage, habit, floor_m + 0.5, tree_chance=0.35)
    if limbs and limbs[0].parent is None and stage.chance(0.6):  # held on a stand
        held_m = limbs[0].axis_m[0]
        foot_m = held_m + stage.down * (floor_m - held_m @ stage.down)
        props.add_rod(stage, foot_m, held_m, stage.between(0.006, 0.016), props.add_paint(stage))


def _backdrop(stage: Stage) -> None:
    rng = stage.rng
    set_light(stage, outdoors=False)
    habit = trees.choose_habit(stage, pine=stage.chance(0.7))
    _add_specimens(stage, replace(habit, forks=habit.forks * stage.chance(0.5)), 2.5, tree_chance=0.5)
    back_m = stage.distance_m + stage.between(1.0, 4)
    if stage.chance(0.5):  # a thicket of sticks, a few of them in reach
        back_m = trees.BEYOND_REACH_M + rng.uniform(0.8, 3)
        clutter = replace(habit, forks=0, curl=0)
        for index in range(rng.integers(8, 60)):
            near = index < (8 if stage.hard else 3) and stage.distance_m + 0.5 < defaults.REACH_M
            span_m = (stage.distance_m + 0.4, defaults.REACH_M) if near else (trees.BEYOND_REACH_M, back_m)
            x, y = rng.uniform(-1, 1, 2)
            trees.grow_stick(stage, clutter, stage.in_view(x, y, rng.uniform(*span_m)), near)

    pattern = "collage" if stage.chance(0.35) else stage.one_of("grass", "foliage", *_BACKDROPS)
    colour = stage.vary(_BACKDROPS[pattern], 0.5, 0.15)
    if stage.chance(0.25):
        colour = np.full(3, colour.mean())
    material = stage.material(
        pattern,
        colour,
        back_m * (stage.between(0.6, 1.8) if pattern == "collage" else stage.between(0.25, 1.1)),
        contrast=rng.uniform(0.7 if pattern == "collage" else 0.4, 1.05),
        stain=stage.vary(colour, 0.3, 0.08),
        stain_m=back_m * stage.between(0.1, 0.5),
        glow=rng.uniform(0.2, 1),
    )
    turn = rng.uniform(0, 2 * np.pi) if stage.chance(0.4) else np.pi / 2 * rng.integers(4)
    u = unit(np.array([np.cos(turn), np.sin(turn), rng.normal(0, 0.1)]))
    v = unit(np.cross(np.array([0, 0, 1.0]) + rng.normal(0, 0.08, 3), u))
    stage.add_patches(np.array([0, 0, back_m]), u * 60, v * 60, material, shadow=False)


def _plain(stage: Stage) -> None:
    """One to three bare branches before a faintly patterned wall, which any model can learn quickly."""
    rng = stage.rng
    set_light(stage, outdoors=False)
    habit = replace(trees.choose_habit(stage, pine=stage.chance(0.7)), forks=0)
    count = int(rng.integers(1, 4))
    if stage.chance(0.5):
        trees.grow_tree(stage, habit, rng.uniform(-0.5, 0.5), 2.5, count)
    else:
        for x, y in rng.uniform(-0.5, 0.5, (count, 2)):
            trees.grow_stick(stage, habit, stage.in_view(x, y, stage.distance_m + rng.normal(0, 0.07)))
    pattern, colour = stage.one_of(*_BACKDROPS), stage.vary((0.5, 0.5, 0.48), 0.25, 0.12)
    wall = stage.material(pattern, colour, 2, contrast=rng.uniform(0.05, 0.3), stain=colour * 0.8, glow=1)
    u, v = np.eye(3)[:2] * 60
    stage.add_patches(np.array([0, 0, stage.distance_m + 2]), u, v, wall, shadow=False)


KINDS: dict[str, Callable[[Stage], None]] = {
    "pine": partial(_outdoors, pine=True),
    "broadleaf": partial(_outdoors, pine=False),
    "indoor": _indoors,
    "backdrop": _backdrop,
    "plain": _plain,
}
KIND_SHARES = (0.38, 0.2, 0.17, 0.25, 0.0)
