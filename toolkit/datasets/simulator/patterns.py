"""Procedural pictures: bark, ground, walls, clutter, sky and distant trees.

Each painter takes a generator and gives (n, n, 3) float32 linear brightness, or (n, n, 4) with opacity.
Surfaces tile. Bark runs along x.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from toolkit.base.arrays import Array

SIDE, LARGE_SIDE = 512, 1024


def noise(rng: Generator, roughness: float, stretch: float = 1.0, largest: float = 1 / 3) -> Array:
    """Tiling noise of unit spread. Its amplitude falls as frequency ** -roughness beyond 1 / largest."""
    across, along = np.fft.fftfreq(SIDE, 1 / SIDE)[:, None], np.fft.rfftfreq(SIDE, 1 / SIDE) * stretch
    amplitude = ((across**2 + along**2 + largest**-2) ** (-roughness / 2)).astype(np.float32)
    phases = rng.standard_normal((*amplitude.shape, 2), np.float32).view(np.complex64)[..., 0]
    field = np.fft.irfft2(phases * amplitude)
    return ((field - field.mean()) / field.std()).astype(np.float32)


def _coloured(rng: Generator, brightness: Array, hue_spread: float = 0.05) -> Array:
    hue = noise(rng, 1.3)[..., None] * np.array([hue_spread, 0, -hue_spread], np.float32)
    return (brightness[..., None] * (1 + hue)).astype(np.float32)


def _warped(rng: Generator, picture: Array, amount_px: float) -> Array:
    axes = np.indices((SIDE, SIDE), np.float32)
    x, y = (axis + amount_px * noise(rng, 1.8, largest=1 / 12) for axis in axes[::-1])
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _tiled(shapes: Array) -> list[Array]:
    """Shapes (n, points, 2) in OpenCV's sixteenths, with copies of those that cross a border."""
    copies = np.concatenate([shapes + np.array([x, y]) * SIDE for x in (-1, 0, 1) for y in (-1, 0, 1)])
    inside = ((copies.max(axis=1) > -4) & (copies.min(axis=1) < SIDE + 4)).all(axis=1)
    return list((copies[inside] * 16).astype(np.int32))


def _headings(angles: Array) -> Array:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def _linear(picture: Array) -> Array:
    return np.square(picture.astype(np.float32) / 255)


def _mottled(rng: Generator, stretch: tuple[float, float]) -> Array:
    grain = noise(rng, rng.uniform(0.9, 1.5), rng.uniform(*stretch), largest=1 / rng.uniform(5, 20))
    return _coloured(rng, np.exp(0.38 * grain + 0.12 * noise(rng, 0.8)))


def _plated(rng: Generator, stretch: float) -> Array:
    """Plates between dark cracks, `stretch` times as long as wide."""
    width = round(SIDE / stretch)
    seeds = (rng.random((SIDE, width)) > rng.uniform(1 / 900, 1 / 350)).astype(np.uint8)
    _, cells = cv2.distanceTransformWithLabels(np.tile(seeds, (2, 2)), cv2.DIST_L2, 5)
    cells = cells[SIDE // 2 : SIDE // 2 + SIDE, width // 2 : width // 2 + width]
    cells = cv2.resize(cells, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
    plates = (cells == np.roll(cells, 1, 0)) & (cells == np.roll(cells, 1, 1))
    inset = cv2.distanceTransform(plates.astype(np.uint8), cv2.DIST_L2, 3)
    tone = np.exp(rng.normal(0, 0.25, cells.max() + 1)).astype(np.float32)[cells]
    relief = _warped(rng, tone * (0.15 + np.minimum(inset / rng.uniform(2, 7), 1)), 3)
    return _coloured(rng, relief * np.exp(0.3 * noise(rng, 1.0, 1.5, largest=1 / 16)))


def _furrowed(rng: Generator) -> Array:
    ridges = np.abs(noise(rng, 2.4, rng.uniform(3, 7), largest=1 / 30))
    return _coloured(rng, (0.2 + np.minimum(ridges * 1.5, 1)) * np.exp(0.28 * noise(rng, 0.9)))


def _lenticels(rng: Generator) -> Array:
    """Smooth bark with pale or dark dashes across it, as on cherry and birch."""
    dashes = np.clip(noise(rng, 2.2, 0.3, largest=1 / 22) - 1.1, 0, 0.6) * rng.choice([-2.2, 1.6])
    return _coloured(rng, np.exp(dashes + 0.22 * noise(rng, 1.2, 0.4) + 0.08 * noise(rng, 0.7)))


def _scatter(rng: Generator, blades: int, lumps: int, lump_px: float, hue_spread: float) -> Array:
    """Layers of blades and lumps, darker towards the bottom: grass, litter, gravel or foliage."""
    picture = np.full((SIDE, SIDE, 3), 55, np.uint8)
    turn = np.linspace(0, 2 * np.pi, 9)[:-1]
    layers, blade_px = 36, rng.uniform(10, 34)
    for layer in range(layers):
        tone = (85 + 115 * layer / layers) * rng.uniform(0.7, 1.25)
        colour = tone * np.exp(rng.normal(0, hue_spread, 3))
        starts = rng.uniform(0, SIDE, (blades // layers, 1, 2))
        steps = _headings(rng.uniform(0, 7, (len(starts), 1)) + rng.normal(0, 0.25, (len(starts), 3)))
        lines = _tiled(starts + np.cumsum(steps, axis=1) * blade_px * rng.uniform(0.3, 0.9))
        cv2.polylines(picture, lines, False, colour.tolist(), int(rng.choice([1, 1, 2])), cv2.LINE_AA, 4)
        count = lumps // layers
        heading = rng.uniform(0, 7, (count, 1))
        radii = rng.uniform(0.85, 1.15, (count, 8)) / np.hypot(np.cos(turn), 1.7 * np.sin(turn))
        radii *= lump_px * np.exp(rng.normal(0, 0.35, (count, 1)))
        centres = rng.uniform(0, SIDE, (count, 1, 2))
        for lump in _tiled(centres + _headings(heading + turn) * radii[..., None]):
            cv2.fillConvexPoly(picture, lump + 24, (colour * 0.55).tolist(), cv2.LINE_AA, 4)
            cv2.fillConvexPoly(picture, lump, colour.tolist(), cv2.LINE_AA, 4)
    return _linear(picture) * np.exp(0.2 * noise(rng, 1.0))[..., None]


def _courses(rng: Generator, rows: int, columns: int, stretch: float) -> Array:
    """Bricks, tiles or planks."""
    y, x = np.indices((SIDE, SIDE))
    height, width = SIDE // rows, SIDE // columns
    x = (x + (y // height % 2) * (width // 2) * (rows != columns)) % SIDE
    tone = np.exp(rng.normal(0, 0.18, (rows, columns)))[y // height, x // width]
    joint_px = rng.integers(2, 6)
    tone[(y % height < joint_px) | (x % width < joint_px)] = rng.choice([0.3, 2.2])
    grain = np.exp(0.16 * noise(rng, 1.1, stretch))
    return _coloured(rng, _warped(rng, tone.astype(np.float32), 0.5) * grain)


def _collage(rng: Generator) -> Array:
    """Overlapping shaded boxes, discs, rims, bars and grids: the statistics of a cluttered photograph."""
    side = LARGE_SIDE
    palette = rng.permutation(np.linspace(25, 225, 7))[:, None] * np.exp(
        rng.normal(0, rng.uniform(0.1, 0.45), (7, 3))
    )
    picture = np.full((side, side, 3), palette[0].clip(0, 255), np.uint8)
    count, tilt = int(rng.choice([150, 500, 900, 1400])), rng.normal(0, 8)
    for size in np.sort(6 / rng.uniform(0.012, 0.5, count))[::-1]:
        colour = palette[rng.integers(7)] * rng.uniform(0.5, 1.25)
        centre, shape = rng.uniform(0, side, 2), rng.random()
        angle = tilt + 90 * rng.integers(2) if rng.random() < 0.6 else rng.uniform(0, 180)
        extent = np.array([size, size * rng.uniform(0.3, 1)])
        if shape < 0.25:
            extent = np.array([size * rng.uniform(2, 7), rng.uniform(1, 3 + size / 8)])
        repeats = rng.integers(3, 12) if shape < 0.05 else 1
        gap = _headings(np.radians(angle + 90)) * extent[1] * rng.uniform(2, 6)
        rim, shading, drift = rng.integers(1, 7), rng.uniform(-0.15, 0.25), rng.normal(0, 0.03, 2) * extent[1]
        for step in range(5 if size > 25 else 3):
            tone = (colour * (1 + shading * (step - 2))).tolist()
            shrunk = tuple(extent - extent[1] * 0.15 * step * (abs(shading) > 0.03))
            for repeat in range(repeats):
                box = (tuple(centre + drift * step + gap * repeat), shrunk, angle)
                if shape < 0.6:
                    corners = (cv2.boxPoints(box) * 16).astype(np.int32)
                    cv2.fillConvexPoly(picture, corners, tone, cv2.LINE_AA, 4)
                elif shape < 0.88 or step == 0:
                    cv2.ellipse(picture, box, tone, -1 if shape < 0.88 else int(rim), cv2.LINE_AA)
    light = cv2.resize(np.exp(0.3 * noise(rng, 1.9)), (side, side)) * np.tile(
        np.exp(rng.uniform(0.03, 0.15) * noise(rng, 0.9, rng.choice([1, 6]))), (2, 2)
    )
    return _linear(cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.0))) * light[..., None]


def _sky(rng: Generator) -> Array:
    """Blue that pales towards the last row, with clouds."""
    low = np.linspace(0, 1, SIDE, dtype=np.float32)[:, None, None] ** 2
    clear = (1 - low) * np.array([0.16, 0.42, 1.1]) + low * np.array([0.6, 0.9, 1.2])
    cloud = np.clip(noise(rng, 1.9, 2.0, largest=1 / 6) * 0.7 + rng.uniform(-0.9, 0.5), 0, 1)[..., None]
    return clear * (1 - cloud) + cloud * 1.6


def _leaf(rng: Generator) -> Array:
    """One pointed leaf along x, with veins."""
    y, x = np.indices((SIDE, SIDE), np.float32) / (SIDE / 2) - 1
    veins = np.exp(-((y * 25) ** 2)) + 0.5 * (np.sin((x - np.abs(y) * 0.6) * 22) > 0.93)
    tone = (1 + 0.6 * veins + 0.18 * np.sign(y)) * np.exp(0.15 * noise(rng, 1.6))
    blade = np.abs(y) < np.clip(1 - x**2, 0, 1) ** rng.uniform(0.6, 1.1) * (1 - 0.3 * x) * 0.9
    return np.dstack([_coloured(rng, tone), blade])


def _distant_tree(rng: Generator, habit: str) -> Array:
    """A whole tree standing on the last row: a conifer, a leafy crown or a bare one."""
    side = LARGE_SIDE
    leaf = np.array([0.66, 0.85, 0.56])
    picture = np.full((side, side, 4), (80, 90, 65, 0), np.uint8)

    def draw(lines: Array, colour: Array, width: int) -> None:
        points = list((lines * 16).astype(np.int32))
        cv2.polylines(picture, points, False, (*colour.tolist(), 255), width, cv2.LINE_8, 4)

    wood = np.array([1, 0.92, 0.85]) * rng.uniform(60, 100)
    stem = np.stack([side / 2 + np.cumsum(rng.normal(0, 3, 16)), np.linspace(side, 90, 16)], axis=1)
    for part in range(15):
        draw(stem[None, part : part + 2], wood, 18 - part)
    for layer in range(10):
        height = rng.uniform(rng.uniform(0.1, 0.3), 1, 9)
        starts = np.stack([np.interp(height * 15, range(16), axis) for axis in stem.T], axis=1)
        reach = (1.08 - height if habit == "conifer" else np.sin(height * 2.6 + 0.3) * 0.85) * 70
        rise = rng.normal(0.15 if habit == "conifer" else 0.6, 0.25, (9, 1))
        steps = _headings(-rise - np.cumsum(rng.normal(0.04, 0.14, (9, 8)), axis=1))
        steps *= (reach * rng.uniform(0.4, 1, 9))[:, None, None]
        steps[..., 0] *= rng.choice([-1, 1], (9, 1))
        limbs = starts[:, None] + np.cumsum(steps, axis=1) - steps
        draw(limbs, wood * rng.uniform(0.6, 1.3), 1 + layer % 2)
        spots = limbs[:, 2:].reshape(-1, 2)
        if habit == "bare":
            twigs = np.cumsum(_headings(rng.normal(-1.5, 0.7, (len(spots), 3))) * 22, axis=1)
            draw(spots[:, None] + twigs - twigs[:, :1], wood, 1)
            continue
        for tufts in np.array_split(rng.permutation(spots), 6):
            bases = np.repeat(tufts + rng.normal(0, 14, tufts.shape), 40, axis=0)
            bases += rng.normal(0, 8 if habit == "conifer" else 20, bases.shape)
            tips = bases + _headings(rng.normal(-1.5, 1.5, len(bases))) * (20 if habit == "conifer" else 5)
            tone = (65 + 11 * layer) * rng.uniform(0.7, 1.3) * np.exp(rng.normal(0, 0.05, 3))
            for glint, lines in zip(
                (0.75, 1.2), np.array_split(rng.permutation(np.stack([bases, tips], 1)), 2), strict=True
            ):
                draw(lines, leaf * tone * glint, 1 if habit == "conifer" else 3)
    return np.dstack([_linear(picture[..., :3]), picture[..., 3] / np.float32(255)])


PAINTERS: dict[str, Callable[[Generator], Array]] = {
    "mottled": partial(_mottled, stretch=(0.6, 2)),
    "streaked": partial(_mottled, stretch=(2.5, 7)),
    "scaly": partial(_plated, stretch=1.4),
    "plated": partial(_plated, stretch=3.5),
    "furrowed": _furrowed,
    "lenticels": _lenticels,
    "grass": partial(_scatter, blades=9000, lumps=200, lump_px=5, hue_spread=0.04),
    "litter": partial(_scatter, blades=4000, lumps=1100, lump_px=8, hue_spread=0.07),
    "gravel": partial(_scatter, blades=0, lumps=2200, lump_px=17, hue_spread=0.02),
    "foliage": partial(_scatter, blades=300, lumps=4000, lump_px=8, hue_spread=0.06),
    "brick": partial(_courses, rows=16, columns=4, stretch=1),
    "tiles": partial(_courses, rows=4, columns=4, stretch=1),
    "planks": partial(_courses, rows=8, columns=1, stretch=12),
    "collage": _collage,
    "sky": _sky,
    "leaf": _leaf,
    "conifer": partial(_distant_tree, habit="conifer"),
    "crown": partial(_distant_tree, habit="crown"),
    "bare": partial(_distant_tree, habit="bare"),
}
BARKS = ("mottled", "streaked", "scaly", "plated", "furrowed", "lenticels")
