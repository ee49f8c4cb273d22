"""Training ridge: what it learns from, what it writes, and how it resumes."""

import shutil

import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.segmentation.ridge.layout import BINS, CELL_PX, MASKS_AT
from toolkit.segmentation.ridge.segmentor import SHIPPED_WEIGHTS, RidgeSegmentor
from toolkit.training.job import TrainJob
from toolkit.training.settings import TrainSettings

torch = pytest.importorskip("torch")
pytest.importorskip("albumentations")

from toolkit.training.ridge.crops import Crops  # noqa: E402
from toolkit.training.ridge.frames import Frame  # noqa: E402
from toolkit.training.ridge.trainer import train  # noqa: E402
from toolkit.training.ridge.weights import read_weights  # noqa: E402


@pytest.fixture
def run(sticks, tmp_path):
    def run(weights=None, **settings):
        splits = sticks.labelled_images("train"), sticks.labelled_images("val")
        chosen = TrainSettings(model="ridge", device="cpu", weights=weights, **settings)
        train(TrainJob(chosen, tmp_path / "run", sticks.path, *splits))
        return tmp_path / "run"

    return run


def stick_iou(weights, sticks):
    pair = sticks.pairs("test")[0]
    truth = pair.outlines("left")[0].mask((128, 96))
    masks = [found.mask((128, 96)) for found in RidgeSegmentor(weights, 0.1)(pair.image("left"))]
    return max(((mask & truth).sum() / (mask | truth).sum() for mask in masks), default=0)


def test_crops_keep_image_mask_and_lines_together(sticks, tmp_path):
    pair, path = sticks.pairs("train")[0], tmp_path / "frame.npy"
    Frame.prepare(pair.image("left"), pair.outlines("left"), 960).save(path)
    for epoch in range(10):
        image, wanted, weight = Crops([path], 0, epoch)[0]
        branch = wanted[..., MASKS_AT : MASKS_AT + CELL_PX**2].mean(axis=2)
        cells = image.reshape(len(wanted), CELL_PX, -1, CELL_PX, 3).mean(axis=(1, 3, 4))
        assert np.median(cells[branch > 0.99]) < np.percentile(cells[(branch == 0) & (weight > 0.99)], 2)
        assert np.median(branch[wanted[..., :BINS].max(axis=2) == 1]) > 0.9


def test_the_shipped_file_gives_the_same_maps_in_pytorch_and_onnx_runtime():
    image = np.random.default_rng(0).integers(0, 256, (96, 160, 3), np.uint8)
    with torch.no_grad():
        maps = read_weights(SHIPPED_WEIGHTS)[0].eval()(torch.tensor(image).permute(2, 0, 1)[None].float())
    np.testing.assert_allclose(RidgeSegmentor().predict_maps(image), maps[0], atol=2e-3)


def test_it_learns_from_scratch(run, sticks):
    assert stick_iou(run(from_scratch=True, epochs=40, batch=1) / "best.onnx", sticks) > 0.6


def test_the_command_fine_tunes_the_shipped_weights(bt, sticks, tmp_path):
    bt("train", "seg", "--dataset", sticks.path, "--epochs", "2", "--out", tmp_path / "run")
    tuned, shipped = (read_weights(p)[0].head.weight for p in (tmp_path / "run/best.onnx", SHIPPED_WEIGHTS))
    assert 0 < (tuned - shipped).abs().max() < 0.01


def test_it_resumes_from_given_weights_and_keeps_their_image_size(run, tmp_path, capsys):
    first = shutil.move(run(epochs=1, image_size=64), tmp_path / "first") / "best.onnx"
    run(first, epochs=1)
    capsys.readouterr()
    folder = run(first, epochs=2)
    log = capsys.readouterr().err
    assert "epoch 2" in log and "epoch 1" not in log
    assert RidgeSegmentor(folder / "best.onnx").long_side_px == 64
    assert sorted(path.name for path in folder.iterdir()) == ["best.onnx", "last.ckpt", "tensorboard"]


def test_a_time_budget_ends_with_a_model_and_the_simulator_can_stand_in_for_the_data(run):
    folder = run(minutes=0.01, image_size=320, options={"simulator_frames": 2})
    assert RidgeSegmentor(folder / "best.onnx").long_side_px == 320


def test_a_nan_loss_stops_and_keeps_the_best_model(run):
    folder = run(epochs=1)
    before = (folder / "best.onnx").read_bytes()
    with pytest.raises(ToolkitError, match="NaN in epoch"):
        run(epochs=9, options={"learning_rate": 1e30})
    assert (folder / "best.onnx").read_bytes() == before


def test_an_unknown_option_is_named(run):
    with pytest.raises(ToolkitError, match="lr0"):
        run(options={"lr0": 0.1})


def test_a_failed_download_offers_training_from_scratch(bt, sticks, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    result = bt("train", "seg", "--dataset", sticks.path, "--set", "start=imagenet", ok=False)
    assert "Could not download" in result.stderr and "--from-scratch" in result.stderr
