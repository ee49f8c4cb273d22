from dataclasses import replace

import cv2
import numpy as np
import pytest

from toolkit.annotations.outline import Outline
from toolkit.base.images import read_image
from toolkit.camera.calibration import read_calibration
from toolkit.camera.pair import prepare_pair
from toolkit.datasets.simulator.shot import simulate
from toolkit.datasets.store import Dataset
from toolkit.positioning.propagate import propagate


@pytest.fixture(scope="module")
def shots():
    return [simulate((41, index), distance_m=(1.0, 1.5, 2.0)[index % 3]) for index in range(6)]


def test_outlines_land_on_the_right_views_truth(shots):
    ious = []
    for shot in shots:
        carried = propagate(prepare_pair(shot.left, shot.right, shot.rig), shot.outlines["left"])
        by_limb = dict(zip(shot.limb_ids["left"], carried, strict=True))
        for limb, truth in zip(shot.limb_ids["right"], shot.outlines["right"], strict=True):
            found, wanted = (
                (by_limb.get(limb) or Outline(())).mask(shot.rig.size_wh),
                truth.mask(shot.rig.size_wh),
            )
            ious.append((found & wanted).sum() / (found | wanted).sum())
    print(f"{len(ious)} outlines: median IoU {np.median(ious):.3f}, quartile {np.percentile(ious, 25):.3f}")
    assert np.median(ious) >= 0.85


def test_an_outline_moves_between_raw_views(shared):
    folder = shared / "real/trees/zed-mini-campus"
    views = [
        read_image(folder / f"{side}/INDOOR-ZED-M-1080-{side[0]}1-UNREC-05.png") for side in ("Left", "Right")
    ]
    pair = prepare_pair(*views, read_calibration(folder / "SN10027514.conf"))
    x, y = np.rint(pair.rig.unrectify_points([965, 725])[0]).astype(int)
    board = Outline(([[x - 50, y - 20], [x + 50, y - 20], [x + 50, y + 20], [x - 50, y + 20]],), "trunk")
    (carried,) = propagate(pair, [board])
    scores = cv2.matchTemplate(
        views[1][y - 150 : y + 150, x - 200 : x + 200],
        views[0][y - 80 : y + 80, x - 80 : x + 80],
        cv2.TM_CCOEFF_NORMED,
    )
    wanted_px = np.add(cv2.minMaxLoc(scores)[3], (x - 120, y - 70))
    assert np.abs(np.reshape(carried.bounds_px, (2, 2)).mean(axis=0) - wanted_px).max() < 2


def test_drafts_stay_out_of_test_truth_and_never_replace_a_persons_outlines(bt, shots):
    dataset = Dataset.create("datasets/branches")
    bare, drawn = (
        dataset.add(s.left, s.right, s.rig, split="test", outlines={view: s.outlines[view] for view in views})
        for s, views in zip(shots, (["left"], ["left", "right"]), strict=False)
    )
    before = drawn.outlines_path("right").read_bytes()
    assert "1 right view drafted" in bt("annotate", "propagate").stdout
    assert "1 unchanged" in bt("annotate", "propagate").stdout
    assert drawn.outlines_path("right").read_bytes() == before
    drafts = bare.outlines("right", drafts=True)
    assert drafts and all(outline.model_labelled for outline in drafts)
    assert len(dataset.labelled_images("test").images) == 3
    dataset.set_outlines(bare, "right", [replace(outline, model_labelled=False) for outline in drafts])
    assert len(dataset.labelled_images("test").images) == 4
