"""`bt train stereo`, from the command to the run folder."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.base.images import write_image
from toolkit.training import launch, process
from toolkit.training.settings import TrainSettings
from toolkit.training.stereo.options import StereoOptions
from toolkit.training.stereo.sources import open_sources

torch = pytest.importorskip("torch")
pytest.importorskip("lightning")

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # noqa: E402

from toolkit.stereo.networks.table import build_network  # noqa: E402
from toolkit.stereo.networks.weights import load_network  # noqa: E402
from toolkit.training.stereo.module import StereoModule  # noqa: E402

SMALL = ("--max-disparity", 32, "--set", "crop_wh=[64,32]", "--set", "window_wh=[64,32]")
TRAIN = ("train", "stereo", "--device", "cpu", "--epochs", 1, *SMALL)
FRESH = (*TRAIN, "--model", "mobilestereonet-2d", "--from-scratch")


def views(seed):
    """The outer, left and right view of a wall, and its disparity."""
    noise = np.random.default_rng(seed).integers(0, 256, (96, 256, 3), np.uint8)
    wall = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 1.2), None, 0, 255, cv2.NORM_MINMAX)
    shift = 5 + seed
    return *(np.roll(wall, -side * shift, 1) for side in (-1, 0, 1)), np.full((96, 256), shift, np.uint16)


@pytest.fixture
def kitti(tmp_path):
    """Eight pairs in KITTI 2015's layout."""
    root = tmp_path / "walls" / "training"
    for seed in range(8):
        _, left, right, disparity_px = views(seed)
        for folder, image in ("image_2", left), ("image_3", right), ("disp_occ_0", 256 * disparity_px):
            write_image(root / folder / f"{seed:06d}_10.png", image)
    return root


@pytest.fixture
def inline(monkeypatch):
    """Spares each run the start of a process."""
    monkeypatch.setattr(launch, "_supervise", lambda run: run.stored_error() if process.main(run) else None)


def only_run(result):
    (run,) = json.loads(result.stdout)["runs"]
    return run


def curves(folder):
    return EventAccumulator(str(Path(folder) / "tensorboard")).Reload()


def test_psmnet_learns_and_its_run_is_a_matcher(bt, kitti, inline):
    """In bfloat16 on a processor that has it. Any other would take minutes over that."""
    few = ("--set", "overfit=2", "--set", "crops=30", "--batch", 2)
    result = bt(
        *TRAIN, "--model", "psmnet", "--from-scratch", "--dataset", kitti, *few, "--out", "R", "--json"
    )
    assert only_run(result)["after"]["epe_px"] < 1
    assert {"train/loss", "train/learning_rate", "val/epe_px"} <= set(curves("R").Tags()["scalars"])
    assert curves("R").Images("pair 0")[0].width == 3 * 64
    pair = (kitti / side / "000000_10.png" for side in ("image_2", "image_3"))
    bt("disparity", *pair, "--stereo", "R", "--max-disparity", 32, "--out", "map.pfm")


def test_it_resumes_and_counts_empty_pairs_once(bt, kitti, inline, monkeypatch):
    name = open_sources(kitti, TrainSettings(model="psmnet"), StereoOptions()).train[1]().name
    write_image(next(kitti.glob(f"disp_occ_0/{Path(name).name[:6]}*")), np.zeros((96, 256), np.uint16))
    command = (*FRESH, "--dataset", kitti, "--epochs", 2, "--batch", 8, "--out", "R", "--json")
    with monkeypatch.context() as patch:
        patch.setattr(StereoModule, "on_train_epoch_start", lambda self: 1 / (1 - self.current_epoch))
        bt(*command, ok=False)
    result = bt(*command)
    assert "Resuming" in result.stderr and "epoch 2" in result.stderr and "epoch 1" not in result.stderr
    assert (only_run(result)["steps"], only_run(result)["skipped"]) == (2, [name])
    assert "skipped 1 of" in result.stderr and "already finished" in bt(*command).stderr
    with pytest.raises(ToolkitError, match="give the run's folder"):
        load_network("R/last.ckpt")


def test_a_trainer_that_is_told_to_stop_has_not_finished(bt, kitti, inline, monkeypatch):
    monkeypatch.setattr(StereoModule, "on_train_epoch_start", lambda _: signal.raise_signal(signal.SIGTERM))
    before = signal.getsignal(signal.SIGTERM)
    try:
        assert "stopped before its end" in bt(*FRESH, "--dataset", kitti, "--out", "R", ok=False).stderr
    finally:
        signal.signal(signal.SIGTERM, before)
    assert json.loads(Path("R/run.json").read_text())["status"] == "failed"


def test_an_authors_checkpoint_is_fine_tuned_but_for_its_frozen_tensors(bt, kitti, inline):
    torch.manual_seed(0)
    start = build_network("mobilestereonet-3d").state_dict()
    torch.save({"model": {f"module.{key}": value for key, value in start.items()}}, "theirs.ckpt")
    frozen = (
        "--set",
        "gradient_clip=1",
        "--set",
        "precision=bf16-mixed",
        "--set",
        'frozen=["feature_extraction.*"]',
        "--set",
        "steps=1",
    )
    run = only_run(
        bt(*TRAIN, "--weights", "theirs.ckpt", "--dataset", kitti, *frozen, "--out", "R", "--json")
    )
    assert run["model"] == "mobilestereonet-3d" and run["before"] and run["steps"] == 1
    moved = {key: (value - start[key]).abs().max() for key, value in load_network("R").state_dict().items()}
    assert 0 < max(moved.values()) < 2e-4
    assert not any(step for key, step in moved.items() if key.startswith("feature_extraction"))


def test_a_recipe_adapts_without_truth_from_its_earlier_run(bt, kitti, inline):
    shutil.copytree(kitti, "mine", ignore=shutil.ignore_patterns("disp_occ_0"))
    Path("adapt.yaml").write_text(
        "settings: {model: mobilestereonet-2d, batch: 8, weights: first}\nruns:\n"
        "  first: {dataset: walls, weights: null, from_scratch: true}\n"
        "  labelled:\n  self: {options: {supervision: self}}\n  taught: {options: {teacher: sgbm}}\n"
    )
    result = bt(*TRAIN, "--recipe", "adapt.yaml", "--dataset", "mine", "--out", "R", "--json", ok=False)
    runs = json.loads(result.stdout)["runs"]
    assert [run["supervision"] for run in runs] == ["truth", None, "self", "distil"]
    assert "no true disparity" in runs[1]["error"] and "--teacher" in runs[1]["error"]
    assert "train/photometric" in curves("R/self").Tags()["scalars"]
    assert not Path("R/taught/.teacher").exists() and not runs[3]["skipped"]


@pytest.mark.parametrize("listed", [False, True])
def test_triplets_are_read_in_the_authors_layout(bt, inline, listed):
    lines = []
    for seed in range(3):
        *images, disparity_px = views(seed)
        confidence = np.full_like(disparity_px, 60_000)
        confidence[:10] = 30_000
        folders = ("baseline_0.50/left", "center", "baseline_0.50/right", "baseline_0.50/disparity", "AO")
        names = [f"{seed:04d}/Q/{f}/IMG.{'jpg' if n < 3 else 'png'}" for n, f in enumerate(folders)]
        for name, image in zip(names, (*images, 64 * disparity_px, confidence), strict=True):
            write_image(Path("nerf") / name, image)
        lines.append(" ".join(names))
    if listed:
        Path("nerf/trainingQ.txt").write_text("\n".join(lines[:2]))
    source = open_sources("nerf", TrainSettings(model="psmnet"), StereoOptions(supervision="nerf"))
    assert (len(source.train), len(source.val)) == (2 - listed, 1)
    first = source.train[0]()
    assert np.isnan(first.disparity_px[:10]).all() and (first.disparity_px[10:] == 5).all()
    assert first.confidence.max() == 60_000 / 65_536
    if not listed:
        assert only_run(bt(*FRESH, "--dataset", "nerf", "--out", "R", "--json"))["supervision"] == "nerf"
        assert {"train/label", "train/triplet"} <= set(curves("R").Tags()["scalars"])


def test_two_processes_share_each_epoch(bt, kitti):
    pairs = len(open_sources(kitti, TrainSettings(model="psmnet"), StereoOptions()).train)
    result = bt(*FRESH, "--dataset", kitti, "--device", "cpu:2", "--set", "crops=2", "--out", "R", "--json")
    assert only_run(result)["steps"] == pairs and result.stderr.count("validation epe_px") == 1


def test_two_nodes_make_one_run(kitti, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    arguments = (
        *FRESH,
        "--dataset",
        kitti,
        "--set",
        "overfit=4",
        "--nodes",
        2,
        "--out",
        tmp_path / "R",
        "--json",
    )
    command = [sys.executable, "-c", "from toolkit.cli.main import run; run()", *map(str, arguments)]
    nodes = [subprocess.Popen(command, env=cluster | {"NODE_RANK": n}, stdout=subprocess.PIPE) for n in "01"]
    try:
        first, second = (node.communicate(timeout=600)[0] for node in nodes)
    finally:
        for node in nodes:
            node.kill()
    assert [node.returncode for node in nodes] == [0, 0]
    assert json.loads(first)["runs"][0]["steps"] == 2 and not second


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--model", "psmnet"), "github.com/JiaRenChang/PSMNet"),
        (("--from-scratch",), "--model"),
        (("--model", "sgbm", "--from-scratch"), "psmnet, gwcnet-g"),
        (("--model", "psmnet", "--weights", "absent.tar"), "absent.tar"),
        (("--model", "psmnet", "--from-scratch", "--dataset", "kitti2012"), "cvlibs.net"),
        (("--model", "psmnet", "--from-scratch", "--dataset", "simulator:oak"), "pine"),
        (("--model", "psmnet", "--from-scratch", "--supervision", "nerf"), "amsacta"),
        (("--model", "psmnet", "--from-scratch", "--supervision", "distil"), "--teacher"),
        (("--model", "psmnet", "--from-scratch", "--set", "lr=1"), "lr"),
        (("--model", "psmnet", "--from-scratch", "--nodes", 2), "--out"),
        (("--recipe", Path(__file__).resolve().parents[2] / "training/stereo/transfer.yaml"), "freiburg"),
    ],
)
def test_a_wrong_command_is_refused_before_anything_is_written(bt, kitti, arguments, cause):
    assert cause in bt(*TRAIN, "--dataset", kitti, *arguments, ok=False).stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--disparity-scale", 64), "implausible scale"),
        (("--disparity-scale", -256), "implausible sign"),
        (("--model", "raft-stereo-realtime", "--max-disparity", 8), "raise --max-disparity"),
        (("--set", "learning_rate=1e30"), "NaN"),
        (("--set", "loss_weights=[0,0,0,0]"), "not all 0"),
        (("--set", 'frozen=["*"]'), "nothing to learn"),
    ],
)
def test_unfit_labels_or_settings_or_a_diverging_loss_stop_the_run(bt, kitti, inline, arguments, cause):
    assert cause in bt(*FRESH, "--dataset", kitti, *arguments, "--out", "R", ok=False).stderr
    with pytest.raises(ToolkitError, match="finished an epoch"):
        load_network("R")


def test_swapped_views_are_not_learnt_from(bt, kitti, inline):
    for old, new in ("image_2", "spare"), ("image_3", "image_2"), ("spare", "image_3"):
        (kitti / old).rename(kitti / new)
    assert "swapped" in bt(*FRESH, "--dataset", kitti, "--supervision", "self", ok=False).stderr
