import csv
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from pycocotools import mask as coco_mask

from toolkit.base.errors import ToolkitError
from toolkit.segmentation.models import MODELS
from toolkit.segmentation.segmentor import build_scorable, build_segmentor
from toolkit.segmentation.yolo import library
from toolkit.training.runs import Run, finished_runs

TRAIN = ("train", "seg", "--model", "yolov8n", "--dataset", "sticks")


@pytest.fixture(autouse=True)
def _ultralytics(need, mirror):
    need(find_spec("ultralytics"), "the yolo extra is not installed")
    library.prepare()


def save_untrained(path, name="yolov8n", names=("person", "car", "dog")):
    """A checkpoint in Ultralytics' form whose output depends on the image."""
    import torch
    from ultralytics.nn.tasks import SegmentationModel

    torch.manual_seed(0)
    network = SegmentationModel(library.architecture(name), nc=len(names), verbose=False)
    network.names = dict(enumerate(names))
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.rand(2, 3, 128, 128))
    torch.save({"model": network.eval(), "train_args": {"imgsz": 160, "task": "segment"}}, path)
    return network


def test_a_killed_run_resumes_and_is_then_used_and_skipped(bt, sticks, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    out = tmp_path / "Ana's runs" / "first"
    command = [*TRAIN, "--from-scratch", "--epochs", "6", "--out", str(out)]
    program = "from toolkit.cli.main import run; run()"
    with subprocess.Popen(
        [sys.executable, "-c", program, *command], stderr=subprocess.PIPE, text=True
    ) as parent:
        assert any(line.startswith("Epoch 1 of 6: loss") for line in parent.stderr)
        (child,) = psutil.Process(parent.pid).children()
        child.suspend()  # or it might finish meanwhile
        try:
            assert "Another process" in bt(*command, ok=False).stderr
        finally:
            parent.kill()
            parent.wait()
            child.resume()
    deadline = time.monotonic() + 300
    with suppress(psutil.NoSuchProcess):
        while child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, "the trainer outlived its parent"
            time.sleep(0.05)
    assert not finished_runs(sticks)

    result = bt(*command, "--json")
    assert (
        "Resuming" in result.stderr and "Epoch 1 of" not in result.stderr and "Epoch 6 of 6" in result.stderr
    )
    with (out / "ultralytics" / "results.csv").open() as file:
        assert {int(row["epoch"]) for row in csv.DictReader(file)} == set(range(1, 7))
    (row,) = json.loads(result.stdout)["segmentors"]
    assert row["scores"]["images"] == 1 and row["ms_per_image"] > 0
    assert [run.folder for run in finished_runs(sticks)] == [out]
    assert not (tmp_path / "settings" / "Ultralytics").exists()

    outlines = build_segmentor(out, min_score=1e-5)(sticks.pairs()[0].image("left"))
    assert all(outline.model_labelled and outline.label in ("branch", "trunk") for outline in outlines)
    again = bt(*command, "--json")
    assert "already finished" in again.stderr and again.stdout == result.stdout


def test_coco_weights_are_the_default_and_their_absence_is_an_error(bt, sticks, mirror, tmp_path):
    assert "--from-scratch" in bt(*TRAIN, "--epochs", 1, ok=False).stderr
    folder = tmp_path / "runs" / "seg" / "yolov8n"
    assert Run.open(folder).record.status == "failed"

    start = save_untrained(mirror / "yolov8n-seg.pt").model[2].cv1.conv.weight.detach()
    bt(*TRAIN, "--epochs", 1, "--reference", "--image-size", 64, "--set", "lr0=0.0001")
    learnt = library.read_checkpoint(folder / "best.pt")["model"].model[2].cv1.conv.weight.detach()
    assert np.allclose(start, learnt, atol=0.002)


def test_a_nan_loss_stops_the_run_with_its_cause(bt, sticks):
    error = bt(*TRAIN, "--from-scratch", "--epochs", 3, "--set", "box=1e39", ok=False).stderr
    assert "became NaN in epoch 1" in error and "Traceback" not in error


def test_weights_of_another_size_are_refused(bt, sticks, tmp_path):
    save_untrained(tmp_path / "small.pt")
    error = bt("train", "seg", "--model", "yolov8s", "--dataset", "sticks", "--weights", "small.pt", ok=False)
    assert "does not hold a yolov8s" in error.stderr


@pytest.mark.parametrize("name", ["yolov8n", "yolo26n"])
def test_prediction_matches_ultralytics_own(name, tmp_path):
    from ultralytics import YOLO

    save_untrained(tmp_path / "own.pt", name)
    image = np.random.default_rng(0).integers(0, 256, (150, 260, 3), np.uint8)
    ours = build_scorable(tmp_path / "own.pt", 1e-4)[0].detect(image)
    ours = [found for found in ours if coco_mask.area(found.rle)]
    (theirs,) = YOLO(tmp_path / "own.pt")(image[..., ::-1].copy(), conf=1e-4, max_det=100, retina_masks=True)
    assert len(ours) == len(theirs) > 5
    assert np.allclose([found.score for found in ours], theirs.boxes.conf, rtol=0.01)
    assert np.allclose(ours[0].box_xywh_px[:2], theirs.boxes.xyxy[0, :2], atol=0.1)
    assert (coco_mask.decode(ours[0].rle) != theirs.masks.data[0].numpy()).sum() < 5


def test_weights_without_branches_are_refused(bt, sticks, mirror):
    network = save_untrained(mirror / "yolov8n-seg.pt", names=("person", "car"))
    assert sum(p.numel() for p in network.parameters()) / 1e6 == pytest.approx(
        MODELS["yolov8n"].million_parameters, abs=0.05
    )
    with pytest.raises(ToolkitError, match="no class 'branch'"):
        build_segmentor(mirror / "yolov8n-seg.pt")
    error = bt("evaluate", "seg", "--seg", "yolov8n", "--dataset", "sticks", ok=False).stderr
    assert "does not know: branch" in error


def test_a_checkpoint_never_runs_its_code(trap, tmp_path):
    import torch

    torch.save({"model": trap}, tmp_path / "trap.pt")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "trap.pt").read_bytes()[:100])
    for name in ("trap.pt", "cut.pt"):
        with pytest.raises(ToolkitError, match="damaged, or holds code"):
            build_segmentor(tmp_path / name)
    assert not trap.sprung.exists()
    assert os.environ["YOLO_OFFLINE"] == "true"


@pytest.mark.parametrize("name", ["yolov7n", "yolov8q"])
def test_a_release_that_does_not_exist_is_named(name):
    with pytest.raises(ToolkitError, match=f"no model {name}-seg"):
        library.architecture(name)


def test_the_windowed_loss_equals_ultralytics_own():
    import torch
    from ultralytics.utils.loss import v8SegmentationLoss

    from toolkit.training.yolo.mask_loss import windowed_mask_loss

    torch.manual_seed(0)
    assigned = torch.rand(3, 30) < torch.tensor([[0.4], [0], [0.4]])
    owners = torch.randint(3, (3, 30))
    corners = torch.rand(3, 3, 2) * 30
    boxes = torch.cat([corners, corners + 5 + torch.rand(3, 3, 2) * 25], 2)[torch.arange(3)[:, None], owners]
    masks, image_of_mask = (torch.rand(6, 32, 48) < 0.3).float(), torch.tensor([[0]] * 3 + [[2]] * 3)
    learnt = [torch.randn(3, 8, 32, 48, requires_grad=True), torch.randn(3, 30, 8, requires_grad=True)]
    arguments = (assigned, masks, owners, boxes, image_of_mask, *learnt, torch.tensor([64.0, 96.0]))
    plain = SimpleNamespace(overlap=False, single_mask_loss=v8SegmentationLoss.single_mask_loss)
    theirs, ours = (
        v8SegmentationLoss.calculate_segmentation_loss(plain, *arguments),
        windowed_mask_loss(*arguments),
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, learnt), torch.autograd.grad(theirs, learnt))


def test_a_thin_diagonal_keeps_its_width_as_a_target():
    from ultralytics.data.augment import Format

    from toolkit.training.yolo.engine import ExactMasks

    stick = SimpleNamespace(segments=np.array([[[10.3, 10], [14.3, 10], [164.3, 110], [160.3, 110]]]))
    exact, filled = (
        kind(mask_ratio=2, mask_overlap=False)._format_segments(stick, np.zeros(1), 192, 128)[0]
        for kind in (ExactMasks, Format)
    )
    assert exact.shape == filled.shape == (1, 64, 96)
    assert exact.sum() == pytest.approx(4 * 100 / 2**2, rel=0.05)
    assert filled.sum() > 1.25 * exact.sum()
