"""Made things that a segmentor must not take for wood: poles, cables, boxes and furniture."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.datasets.simulator.scene import Limb, Stage, unit


def paint_colour(stage: Stage) -> Array:
    """Black, white, grey, or any hue."""
    if stage.chance(0.65):
        return stage.vary(np.full(3, stage.rng.choice([0.015, 0.03, 0.2, 0.45, 0.7])), 0.15, 0.03)
    return 0.02 + 0.55 * stage.rng.permutation([1.0, stage.rng.random() ** 2, 0.05])


def add_paint(stage: Stage) -> int:
    contrast, gloss = stage.rng.uniform(0, 0.12), stage.rng.uniform(0.03, 0.5)
    return stage.material("mottled", paint_colour(stage), 0.6, contrast=contrast, gloss=gloss)


def add_finish(stage: Stage) -> int:
    """The surface of a piece of furniture: paint, timber or print."""
    if stage.chance(0.45):
        return add_paint(stage)
    if stage.chance(0.6):
        colour, contrast = stage.vary((0.35, 0.2, 0.09)), stage.rng.uniform(0.3, 1)
        return stage.material(stage.one_of("planks", "streaked"), colour, 1.2, contrast=contrast, gloss=0.05)
    return stage.material("collage", stage.vary((0.3, 0.3, 0.3)), stage.between(0.7, 3))


def add_rod(
    stage: Stage, start_m: Array, end_m: Array, radius_m: float, material: int, sag_m: float = 0
) -> None:
    """A straight pole, or a cable that sags."""
    share = np.linspace(0, 1, 25)[:, None]
    axis_m = start_m + share * (end_m - start_m) + stage.down * sag_m * 4 * share * (1 - share)
    stage.add_tube(axis_m, radius_m, material)


def add_cable(stage: Stage, depth_m: float) -> None:
    """A cable across the view, slack or taut, or hanging down through it."""
    rng = stage.rng
    ends = np.array([[-1.3, rng.uniform(-1.3, 0.6)], [1.3, rng.uniform(-1.3, 0.6)]])
    if stage.chance(0.35):
        ends = ends[:, ::-1]
    start_m, end_m = (stage.in_view(x, y, depth_m + rng.uniform(0, 0.5)) for x, y in ends)
    sag_m = rng.uniform(0, 0.3) * depth_m * stage.chance(0.7)
    add_rod(stage, start_m, end_m, stage.between(0.0012, 0.006), add_paint(stage), sag_m)


def add_pole(stage: Stage, depth_m: float, ground_m: float) -> None:
    """An upright or leaning pole that stands on the ground."""
    rng = stage.rng
    middle_m = stage.in_view(rng.uniform(-1, 1), 0, depth_m)
    down = stage.down + stage.right * rng.normal(0, 0.3 if stage.chance(0.3) else 0.01)
    foot_m = middle_m + down * (ground_m - middle_m @ stage.down)
    add_rod(stage, foot_m, middle_m - down * rng.uniform(0, 2), stage.between(0.005, 0.035), add_paint(stage))


def add_tape(stage: Stage, trunk: Limb, arc_m: float) -> None:
    """A forester's coloured band around a trunk."""
    (point,), (along,), (radius_m,) = trunk.at(np.array([arc_m]))
    across = unit(np.cross(along, stage.ahead))
    angle = np.linspace(0, 2 * np.pi, 17)[:, None]
    ring = np.cos(angle) * across + np.sin(angle) * np.cross(along, across)
    material = stage.material("mottled", stage.rng.permutation([0.7, 0.4, 0.02]), 1.0, contrast=0)
    stage.add_tube(point + ring * radius_m, 0.005, material)


def add_box(stage: Stage, centre_m: Array, half_sides_m: Array, material: int) -> None:
    """half_sides_m: (3, 3), a row for each of the box's axes."""
    for axis in range(3):
        normal, u, v = np.roll(half_sides_m, axis, axis=0)
        for sign in (-1, 1):
            stage.add_patches(centre_m + sign * normal, u, v, material)


def add_furniture(stage: Stage, right_m: float, ahead_m: float, floor_m: float) -> None:
    """A cabinet, a table, a chair or a rack, with things on it."""
    rng = stage.rng
    yaw = rng.normal(0, 0.4)
    across = stage.place(np.cos(yaw), 0, np.sin(yaw))
    axes = np.stack([across, stage.down, np.cross(across, stage.down)])
    foot_m, finish = stage.place(right_m, floor_m, ahead_m), add_finish(stage)
    half_width_m, half_depth_m, height_m = rng.uniform((0.2, 0.15, 0.5), (0.7, 0.3, 2.1))

    def box(centre_m: tuple[float, float, float], half_m: tuple[float, float, float], material: int) -> None:
        add_box(stage, foot_m + np.array(centre_m) @ axes, axes * np.array(half_m)[:, None], material)

    shelves_m = np.linspace(height_m, 0.2, rng.integers(1, 6))
    if stage.chance(0.3):
        box((0, -height_m / 2, 0), (half_width_m, height_m / 2, half_depth_m), finish)
        shelves_m = shelves_m[:1]
    else:
        frame, leg_m, square = add_paint(stage), stage.between(0.007, 0.025), stage.chance(0.5)
        for x, z in np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) * (half_width_m, half_depth_m):
            if square:
                box((x, -height_m / 2, z), (leg_m, height_m / 2, leg_m), finish)
            else:
                base_m = foot_m + np.array([x, 0, z]) @ axes
                add_rod(stage, base_m, base_m - stage.down * height_m, leg_m, frame)
    for shelf_m in shelves_m:
        box((0, -shelf_m, 0), (half_width_m, rng.uniform(0.006, 0.02), half_depth_m), finish)
        for _ in range(rng.integers(4)):
            x, y, z = rng.uniform(0.03, 0.16, 3)
            box((rng.uniform(-0.8, 0.8) * half_width_m, -shelf_m - y, 0), (x, y, z), add_finish(stage))
