import cv2
import numpy as np
import pytest

from toolkit.camera.calibration import read_calibration
from toolkit.camera.pair import read_views


@pytest.fixture(scope="session")
def textured():
    """Makes (left, right): a textured wall at one disparity, the right view `rows_px` lower."""

    def make(size_wh=(640, 360), disparity_px=20.0, rows_px=0.0, seed=0, grain_px=2.0):
        width, height = size_wh
        noise = np.random.default_rng(seed).normal(size=(height + 80, width + 400)).astype(np.float32)
        wall = cv2.GaussianBlur(noise, (0, 0), grain_px) if grain_px else noise
        wall = 128 + 35 * wall / wall.std()

        def view(dx, dy):
            shift = np.float32([[1, 0, -200 - dx], [0, 1, dy - 40]])
            grey = cv2.warpAffine(wall, shift, size_wh, flags=cv2.INTER_LANCZOS4)
            return cv2.cvtColor(np.clip(grey, 0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)

        return view(0, 0), view(disparity_px, rows_px)

    return make


@pytest.fixture(scope="session")
def campus(shared):
    """The real ZED Mini: its factory file, and views by (scene, "raw" or "sdk")."""
    folder = shared / "real/trees/zed-mini-campus"
    views = {
        (left.name.split("-")[0].lower(), "raw" if "UNREC" in left.name else "sdk"): read_views(
            left, folder / "Right" / left.name.replace("L1", "R1")
        )
        for left in (folder / "Left").glob("*.png")
    }
    return read_calibration(folder / "SN10027514.conf"), views
