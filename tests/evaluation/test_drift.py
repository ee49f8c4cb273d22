import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from toolkit.camera.calibration import read_calibration, write_calibration
from toolkit.camera.pair import prepare_pair, read_views
from toolkit.camera.rig import Drift, zed_mini
from toolkit.datasets.simulator.shot import simulate
from toolkit.datasets.store import Dataset
from toolkit.evaluation.drift import fit_offset, score_rig

RIG = zed_mini((1280, 720))


@pytest.fixture(scope="module")
def shots():
    return [
        simulate(seed, distance_m=1 + seed % 2 / 2, rig=RIG, row_offset_px=0.0, disparity_offset_px=0.5)
        for seed in range(7)
    ]


def fill(path, shots, drift, references=True):
    dataset = Dataset.create(path)
    for index, shot in enumerate(shots):
        right = cv2.warpAffine(
            shot.right, drift.warp[:2], RIG.size_wh, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
        )
        dataset.add(
            shot.left,
            right,
            shot.rig,
            set_distance_m=shot.distance_m,
            split="test" if index < 2 else "train",
            outlines={"left": shot.outlines["left"]},
            references=shot.references if references else (),
        )
    return dataset


@pytest.mark.parametrize("drift", [Drift(0.6, 1e-3, -5e-4), Drift(-7, 1e-3, 0)], ids=["slight", "refused"])
def test_an_injected_drift_is_recovered(bt, tmp_path, shots, drift):
    dataset = fill(tmp_path / "set", shots, drift)
    write_calibration(tmp_path / "mini.json", RIG)
    report = json.loads(bt("calibrate", "--dataset", "set", "--calib", "mini.json", "--json").stdout)
    corrected = read_calibration(tmp_path / "mini.corrected.json")
    corners = np.array([[0, 0], [1279, 0], [0, 719], [1279, 719]])
    np.testing.assert_allclose(corrected.drift.moved(corners), drift.moved(corners), atol=0.1)
    assert corrected.doffs_px == pytest.approx(-0.5, abs=0.06)
    before, after = report["before"], report["after"]
    assert before["misalignment_px"] > 1 and after["misalignment_px"] < 0.2
    exact = score_rig(dataset.pairs("test"), RIG.with_drift(replace(drift, disparity_px=0.5)), "Exact")
    assert after["median_error_mm"] < exact.median_error_mm + 1.5
    assert before["measured"] == 0 or before["median_error_mm"] > 2 * after["median_error_mm"]
    assert read_calibration(tmp_path / "mini.json") == RIG == dataset.pairs()[0].rig


def test_the_set_distance_alone_fits_no_offset(bt, tmp_path, shots):
    fill(tmp_path / "set", shots[1:4], Drift(1.0), references=False)
    assert "a set distance is no measurement" in bt("calibrate", "--dataset", "set").stdout
    corrected = read_calibration(tmp_path / "set/rig.corrected.json")
    assert corrected.doffs_px == 0 and corrected.drift.row_px == pytest.approx(1, abs=0.1)
    assert (
        "never overwritten"
        in bt("calibrate", "--dataset", "set", "--out", "set/rig.corrected.json", ok=False).stderr
    )
    Dataset.open(tmp_path / "set").add(
        shots[0].left[:360, :640], shots[0].right[:360, :640], zed_mini((640, 360))
    )
    assert "several cameras" in bt("calibrate", "--dataset", "set", ok=False).stderr


def test_a_mistyped_reference_is_outvoted_and_noise_is_not_fitted():
    rng = np.random.default_rng(0)

    def readings(offset_px):
        true_m = rng.uniform(1, 2, (8, 2))
        found_m = RIG.depth_m(RIG.disparity_px(true_m) + offset_px)
        taped_m = true_m + rng.normal(0, 0.003, true_m.shape)
        taped_m[0, 0] += 0.3
        return list(np.stack([found_m, taped_m, np.full_like(true_m, 0.003)], axis=-1))

    offset = fit_offset(readings(0.4), RIG)
    assert offset.is_clear and offset.branches == 15 and offset.disparity_px == pytest.approx(0.4, abs=0.06)
    assert not fit_offset(readings(0), RIG).is_clear
    assert fit_offset(readings(0.4)[:2], RIG) is None


def test_the_real_zed_minis_misalignment_goes_on_a_scene_that_was_not_fitted(bt, tmp_path, shared):
    folder = shared / "real/trees/zed-mini-campus"
    rig = read_calibration(shutil.copy(folder / "SN10027514.conf", tmp_path))
    dataset = Dataset.create(tmp_path / "set")
    for left, split in zip(sorted(folder.glob("Left/*UNREC*")), ("test", "train"), strict=True):
        dataset.add(left, folder / "Right" / left.name.replace("L1", "R1"), rig, split=split)
    bt("calibrate", "--dataset", "set", "--calib", "SN10027514.conf")
    (indoor,) = dataset.pairs("test")
    views = read_views(indoor.image_path("left"), indoor.image_path("right"))
    corrected = read_calibration(tmp_path / "SN10027514.corrected.json")
    before, after = (prepare_pair(*views, r).rows.at((960, 540)) for r in (rig, corrected))
    assert before > 0.85 and abs(after) < 0.2
