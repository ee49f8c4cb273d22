"""RGB-D frames, a wood run and a stereo run as release 0.2.0 wrote them. Never redo the archive."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from toolkit.base.images import read_pfm
from toolkit.datasets.rgbd import read_frame, wood_pairs
from toolkit.datasets.store import Dataset
from toolkit.occlusion.finder import WoodFinder

pytest.importorskip("torch")


@pytest.fixture
def kept(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("0.2.0.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_the_wood_run_gives_the_same_map_for_the_kept_frame(kept):
    frame = read_frame(*wood_pairs(Dataset.open(kept / "trees"), "val"))
    assert np.isfinite(frame.wood_m).any()
    wood = WoodFinder.load(kept / "wood-run")(frame.image, frame.depth_m)
    np.testing.assert_allclose(wood.hedged_m, np.load(kept / "hedged.npy"), atol=0.02)


def test_the_stereo_run_gives_the_same_disparity(kept, bt):
    left, right, rig = (f"set/pairs/stick-4/{name}" for name in ("left.png", "right.png", "rig.json"))
    bt("disparity", left, right, "--calib", rig, "--stereo", "stereo-run", "--out", "now.pfm")
    now, then = read_pfm(kept / "now.pfm"), read_pfm(kept / "disparity.pfm")
    assert np.isclose(now, then, atol=0.1)[np.isfinite(then)].mean() > 0.95
