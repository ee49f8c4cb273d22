from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from toolkit.annotations.outline import Outline
from toolkit.camera.rig import StereoRig


@pytest.fixture(scope="session")
def toy():
    """Small textured pairs, 30 px apart: 1.47 m for this rig."""

    def views(seed):
        noise = np.random.default_rng(seed).integers(0, 256, (45, 88, 3), np.uint8)
        wide = cv2.resize(noise, (352, 180), interpolation=cv2.INTER_CUBIC)
        return wide[:, :320].copy(), wide[:, 30:350].copy()

    def box(left, top, right, bottom, **fields):
        return Outline(([[left, top], [right, top], [right, bottom], [left, bottom]],), **fields)

    return SimpleNamespace(views=views, box=box, rig=StereoRig((320, 180), 700, 700, 159.5, 89.5, 0.063))
