"""The shipped joint network, as a matcher and as a segmentor."""

import json

import cv2
import numpy as np
import pytest

from toolkit.base.onnx import Session
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.camera.rows import RowOffset
from toolkit.datasets.simulator.shot import simulate
from toolkit.positioning.locator import Locator
from toolkit.segmentation.segmentor import build_segmentor
from toolkit.stereo.matcher import build_matcher


@pytest.fixture(scope="module")
def matcher():
    return build_matcher("joint")


def wall(disparity_px, size_wh=(700, 150), down_px=0, seed=0):
    """A textured wall. The right view is `down_px` lower, and the pair knows it."""
    width, height = size_wh
    noise = np.random.default_rng(seed).integers(0, 255, (height // 4 + 4, (width + 800) // 4, 3), np.uint8)
    scene = cv2.resize(noise, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    left, right = (
        scene[y : y + height, x : x + width].copy() for x, y in ((400, 4), (400 + disparity_px, 4 - down_px))
    )
    return StereoPair(left, right, zed_mini(size_wh), RowOffset(down_px))


@pytest.mark.parametrize(
    ("disparity_px", "range_px", "size_wh"),
    [
        (0, (0, 100), (701, 149)),
        (220, zed_mini().disparity_range_px(0.399), (1920, 200)),
        (-30, (-50, 50), (700, 150)),
        (17, (0, 300), (700, 150)),
        (200, (0, 300), (700, 150)),
    ],
)
def test_the_whole_range_is_covered(matcher, disparity_px, range_px, size_wh):
    found = matcher(wall(disparity_px, size_wh, down_px=2), range_px)
    assert found.shape == size_wh[::-1] and found.dtype == np.float32
    assert np.mean(np.abs(found[:, 240:-60] - disparity_px) < 1.5) > 0.85
    assert np.isfinite(found[:, : max(disparity_px - 10, 1)]).mean() < 0.1 or disparity_px < 20


def test_no_match_gives_nan_and_not_a_guess(matcher):
    one, other, blank = wall(20), wall(20, seed=1), np.full((150, 700, 3), 130, np.uint8)
    pairs = {
        "too near": wall(190),
        "outside the range": wall(110),
        "another scene": StereoPair(one.left, other.right, one.rig),
        "covered lens": StereoPair(one.left, blank // 20, one.rig),
        "blank": StereoPair(blank, blank, one.rig),
    }
    known = {name: np.isfinite(matcher(pair, (0, 100))).mean() for name, pair in pairs.items()}
    assert max(known.values()) < 0.1, known


def test_one_pass_gives_ridges_outlines_and_their_distances(monkeypatch):
    shot = simulate(3, kind="plain", distance_m=1.0, rig=zed_mini((960, 540)))
    passes, run = [], Session.run
    monkeypatch.setattr(Session, "run", lambda *given: passes.append(1) or run(*given))
    branches = Locator(shot.rig, seg="joint", stereo="joint")(shot.left, shot.right)
    assert len(passes) == 1
    measured = [branch.distance_m for branch in branches if branch.distance_m]
    assert all(min(abs(m - true.distance_m) for m in measured) < 0.02 for true in shot.references)
    apart = Locator(shot.rig, seg="ridge-float", stereo="joint")(shot.left, shot.right)
    assert [b.distance_m for b in apart] == pytest.approx([b.distance_m for b in branches], abs=1e-4)
    areas = [
        [o.area_px for o in build_segmentor(name)(shot.left)]
        for name in ("ridge-float", "joint", "ridge-int8")
    ]
    assert areas[1] == pytest.approx(areas[0], rel=1e-3) and sum(areas[2]) == pytest.approx(
        sum(areas[0]), rel=0.03
    )


def test_branch_pixels_of_another_renderers_pairs(shared, bt):
    """sgbm-wls has 4.2% of them off by over 2 px."""
    done = bt("evaluate", "stereo", "--dataset", shared / "rendered", "--stereo", "joint", "--json")
    (line,) = json.loads(done.stdout)["sets"][0]["matchers"]
    assert line["branch_bad2"] < 0.02 and line["branch_density"] > 0.97
