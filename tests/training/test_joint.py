"""Training the joint network."""

import json

import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.datasets.stereo.sets import open_whole_set
from toolkit.stereo.joint_layout import LEVELS, SHIPPED_WEIGHTS
from toolkit.training.job import Job
from toolkit.training.joint.plan import make_plan
from toolkit.training.settings import TrainSettings

torch = pytest.importorskip("torch")
pytest.importorskip("albumentations")

from toolkit.segmentation.ridge import segmentor as ridge  # noqa: E402
from toolkit.training.joint.crops import PairCrops  # noqa: E402
from toolkit.training.joint.matching import correlate  # noqa: E402
from toolkit.training.joint.pairs import Pair  # noqa: E402
from toolkit.training.joint.trainer import train  # noqa: E402
from toolkit.training.joint.weights import read_weights  # noqa: E402
from toolkit.training.ridge.weights import read_weights as read_ridge  # noqa: E402


def same(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


def test_correlation_is_the_shifted_products():
    left, right = torch.randn(2, 3, 48, 5), torch.randn(2, 3, 192, 5)
    padded = torch.nn.functional.pad(right, (0, 0, LEVELS - 1, 0))
    wanted = torch.stack([(left * padded[:, :, i : i + 192 : 4]).sum(-1) for i in range(LEVELS)], -1)
    assert torch.allclose(correlate(left, right), wanted, atol=1e-5)


def test_crops_keep_the_views_and_their_disparity_together(tmp_path):
    import cv2

    wall = cv2.resize(np.random.default_rng(0).integers(0, 255, (40, 90, 3), np.uint8), (540, 240))
    Pair(
        wall[:, :520], wall[:, 20:], np.full((240, 520), 20, np.float32), np.zeros((240, 520), np.uint8)
    ).save(path := tmp_path / "pair.npy")
    for epoch in range(12):
        left, right, disparity_px, _ = PairCrops([path], 0, epoch)[0]
        rows, columns = np.indices(disparity_px.shape, np.float32)
        seen = columns > disparity_px + 3

        def misfit(off_px, views=(left, right), source=(columns - disparity_px, rows), seen=seen):
            moved = cv2.remap(views[1], source[0] + off_px, source[1], cv2.INTER_LINEAR)
            apart = (moved.astype(float) - views[0])[seen]
            return np.median(np.abs(apart - np.median(apart, 0)))

        assert misfit(0) < min(misfit(-2), misfit(2))


def test_the_shipped_encoder_and_masks_are_ridges():
    assert same(read_weights(SHIPPED_WEIGHTS)[0].ridge, read_ridge(ridge.SHIPPED_WEIGHTS)[0])


def test_a_new_head_learns_and_a_frozen_encoder_stays(sticks, tmp_path, capfd):
    options = {"encoder": "frozen", "simulator_pairs": 2}
    settings = TrainSettings(
        model="joint", weights=ridge.SHIPPED_WEIGHTS, epochs=12, image_size=192, device="cpu", options=options
    )
    train(Job(settings, tmp_path / "run", sticks.path))
    lines = [line for line in capfd.readouterr().err.splitlines() if "validation loss" in line]
    losses = [float(line.partition("validation loss ")[2].partition(",")[0]) for line in lines]
    assert min(losses) < 0.9 * losses[0]
    network, long_side_px = read_weights(tmp_path / "run" / "best.onnx")
    assert long_side_px == 192 and same(network.ridge, read_ridge(ridge.SHIPPED_WEIGHTS)[0])


def test_the_command_trains_both_heads_and_its_run_is_used(bt, tmp_path):
    from toolkit.camera.rig import zed_mini
    from toolkit.datasets.simulator.shot import simulate
    from toolkit.datasets.store import Dataset

    dataset = Dataset.create(tmp_path / "trees")
    for seed, split in enumerate(("train", "train", "val", "test")):
        shot = simulate(seed, kind="plain", distance_m=0.9, rig=zed_mini((256, 144)))
        dataset.add(
            shot.left,
            shot.right,
            rig=shot.rig,
            split=split,
            outlines=shot.outlines,
            disparity_px=shot.disparity_px,
        )
    command = "train", "joint", "--dataset", "trees", "--epochs", 2, "--out", "run", "--json"
    (scores,) = json.loads(bt(*command).stdout)["runs"]
    assert scores["mask_map"] is not None and scores["bad2"] < 0.2
    before, after = (read_weights(path)[0] for path in (SHIPPED_WEIGHTS, tmp_path / "run" / "best.onnx"))
    assert not same(before.ridge.to_8, after.ridge.to_8) and not same(before.stereo, after.stereo)
    assert "already finished" in bt(*command).stderr


def test_a_recipe_goes_on_past_a_failed_run(bt, sticks, tmp_path):
    (tmp_path / "two.yaml").write_text(
        "settings: {model: joint}\nruns: {a: {weights: absent}, b: {options: {encoder: frozen}}}"
    )
    result = bt("train", "joint", "--recipe", "two.yaml", "--dataset", sticks.path, "--json", ok=False)
    first, second = json.loads(result.stdout)["runs"]
    assert "absent" in first["error"] and "true disparity" in second["error"]
    assert json.loads((tmp_path / "runs/joint/two/joint-runs.json").read_text())["runs"] == [first, second]


def test_plans_for_data_that_lacks_something(make_sticks, bt):
    data = open_whole_set(make_sticks().path)
    assert "simulated pairs, and outlines from 4 and 1" in str(make_plan(TrainSettings(model="joint"), data))
    frozen = TrainSettings(model="joint", options={"encoder": "frozen"})
    with pytest.raises(ToolkitError, match="true disparity"):
        make_plan(frozen, data)
    with pytest.raises(ToolkitError, match="masks would stay random"):
        make_plan(frozen.model_copy(update={"from_scratch": True}), data)
    assert "bt train joint" in bt("train", "seg", "--model", "joint", ok=False).stderr
    assert "--set for joint" in bt("train", "joint", "--dataset", data.path, "--set", "lr=1", ok=False).stderr
