"""A data set, a calibration, a run and its model as a release wrote them. Never redo one."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from toolkit.camera.calibration import read_calibration
from toolkit.datasets.store import Dataset
from toolkit.training.runs import finished_runs


@pytest.fixture(params=["0.1.0"])
def kept(request, tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name(f"{request.param}.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_the_data_set_reads_as_it_was_written(kept, bt):
    assert json.loads(bt("dataset", "check", "--dataset", "set", "--json").stdout)["faults"] == 0
    dataset = Dataset.open(kept / "set")
    assert [pair.split for pair in dataset.pairs()] == ["train", "train", "train", "val", "test"]
    pair = dataset.pair("stick-4")
    (stick,), (reference,) = pair.outlines("left"), pair.references
    mask = stick.mask(pair.size_wh)
    assert (pair.record.tags, reference.distance_m, reference.origin) == ({"place": "forêt"}, 1.05, "tape")
    np.testing.assert_allclose(pair.rig.depth_m(pair.disparity_px()[mask]), 1.05)
    np.testing.assert_array_equal(pair.layer("instances"), mask)
    assert dataset.add(pair.image("left"), pair.image("right")).name == pair.name


def test_the_calibration_keeps_its_lenses_and_drift(kept):
    rig = read_calibration(kept / "raw.json")
    assert (rig.lenses[1].distortion[0], rig.drift.row_px, rig.doffs_px) == (-0.17, 0.5, -0.25)


def test_the_run_still_belongs_to_its_data_set(kept):
    (run,) = finished_runs(Dataset.open(kept / "set"))
    assert (run.folder, run.model, run.record.settings.epochs) == (kept / "run", "ridge", 100)


@pytest.mark.parametrize("model", ["run", "run/best.onnx"])
def test_the_model_still_finds_the_stick(kept, bt, model):
    left, right, rig = (f"set/pairs/stick-4/{name}" for name in ("left.png", "right.png", "rig.json"))
    (branch,) = json.loads(bt("locate", left, right, "--calib", rig, "--seg", model, "--json").stdout)[
        "branches"
    ]
    assert branch["distance_m"] == pytest.approx(1.05, abs=0.05)


def test_the_model_can_still_be_fine_tuned(kept):
    pytest.importorskip("torch")
    from toolkit.training.ridge.weights import read_weights

    network, long_side_px = read_weights(kept / "run/best.onnx")
    assert long_side_px == 192 and not network.head.weight[:, 8:].any()
