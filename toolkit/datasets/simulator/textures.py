"""The bank of mip-mapped textures, each painted when a scene first asks for it."""

import zlib
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from toolkit.base.arrays import Array
from toolkit.datasets.simulator.patterns import PAINTERS

# A texel stores UNIT * sqrt(brightness / mean brightness), which spends its 8 bits as the eye does.
UNIT = 112.0
_VARIANTS = {"collage": 12, "conifer": 3, "crown": 2, "bare": 2, "leaf": 2, "tiles": 2}
_USUAL_VARIANTS = 4

TextureName = tuple[str, int]


def pick_texture(rng: Generator, pattern: str) -> TextureName:
    return pattern, int(rng.integers(_VARIANTS.get(pattern, _USUAL_VARIANTS)))


@cache
def texture(name: TextureName) -> tuple[Array, int]:
    """RGBA texels (n, 4) uint8 of every mip level, largest first, and the side of the largest."""
    pattern, variant = name
    picture = PAINTERS[pattern](np.random.default_rng([zlib.crc32(pattern.encode()), variant]))
    side = len(picture)
    level = np.ones((side, side, 4), np.float32)
    level[..., : picture.shape[2]] = picture.clip(0)
    level[..., :3] /= picture[..., :3].mean()
    levels = [level]
    while len(levels[-1]) > 1:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    texels = np.concatenate([level.reshape(-1, 4) for level in levels])
    texels[:, :3] = np.sqrt(texels[:, :3]) * UNIT
    texels[:, 3] *= 255
    return np.rint(texels.clip(0, 255)).astype(np.uint8), side
