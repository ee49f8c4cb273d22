"""`bt export`: each kind of file, run as a user would run it, against the model that it came from."""

import json
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from toolkit.base.onnx import read_metadata
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.datasets.simulator.shot import simulate
from toolkit.datasets.store import Dataset
from toolkit.segmentation.ridge.segmentor import SHIPPED_WEIGHTS
from toolkit.segmentation.segmentor import build_scorable, build_segmentor
from toolkit.stereo.matcher import build_matcher

torch = pytest.importorskip("torch")

from toolkit.stereo.networks.table import build_network  # noqa: E402
from toolkit.stereo.networks.weights import save_weights  # noqa: E402
from toolkit.training.export import check, int8, stereo  # noqa: E402


@pytest.fixture(scope="module")
def shots():
    return [simulate(seed, kind="plain", distance_m=0.9, rig=zed_mini((256, 144))) for seed in range(4)]


@pytest.fixture(scope="module")
def pairs(shots, tmp_path_factory):
    dataset = Dataset.create(tmp_path_factory.mktemp("export") / "pairs")
    for shot in shots:
        dataset.add(shot.left, shot.right, rig=shot.rig, split="train")
    return "--dataset", dataset.path


@pytest.fixture
def small_checks(monkeypatch):
    monkeypatch.setattr(stereo, "_CHECKED_WH", ((77, 35), (96, 32)))


def lively(network, *inputs):
    """Fits the batch norms, without which an untrained network gives one value whatever it sees."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(*inputs)
    return network.eval()


def saved_network(path, name, **options):
    torch.manual_seed(0)
    save_weights(path, lively(build_network(name, **options), *255 * torch.rand(2, 2, 3, 32, 64)))
    return path


def test_joint_is_recorded_and_runs_with_no_pytorch(bt, pairs, tmp_path):
    report = json.loads(bt("export", "joint", *pairs, "--json").stdout)
    assert report["file"] == "runs/export/joint.onnx" and report["provider"]
    assert [row["output"] for row in report["against_pytorch"]] == ["maps", "disparity", "confidence"]
    recorded = read_metadata(tmp_path / report["file"])
    assert (recorded["bt.input"], recorded["bt.long_side_px"]) == ("rgb 0-255", "960")
    code = """import sys; sys.modules.update(torch=None, onnx=None, ultralytics=None)
import numpy as np
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.segmentation.segmentor import build_segmentor
from toolkit.stereo.matcher import build_matcher
wall = np.random.default_rng(0).integers(0, 255, (64, 150, 3), np.uint8)
pair = StereoPair(wall[:, :128].copy(), wall[:, 22:].copy(), zed_mini((128, 64)))
found = build_segmentor(sys.argv[1]).with_disparity(build_matcher(sys.argv[1]), pair, (0, 60))
print(np.nanmedian(found[1]))"""
    done = subprocess.run([sys.executable, "-c", code, report["file"]], capture_output=True, text=True)
    assert "runs in ONNX Runtime on" in done.stderr, done.stderr
    assert float(done.stdout) == pytest.approx(22, abs=0.2)


@pytest.mark.parametrize(
    ("name", "options"),
    [("psmnet", {}), ("acvnet", {}), ("raft-stereo-realtime", {"iterations": 2})],
)
def test_a_stereo_network_gives_the_same_map_at_any_size(
    bt, pairs, shots, tmp_path, small_checks, name, options
):
    weights = saved_network(tmp_path / "own.safetensors", name, max_disparity_px=32, **options)
    bt("export", weights, "--out", "net.onnx", *pairs)
    pair = StereoPair(shots[0].left[:50, :70], shots[0].right[:50, :70], zed_mini((70, 50)))
    wanted, got = (build_matcher(path).predict(pair.left, pair.right) for path in (weights, "net.onnx"))
    assert wanted.std() > 0.05 and np.abs(wanted - got).mean() < 0.002


def test_a_fixed_size_is_recorded_and_tiled(bt, pairs, shots, tmp_path):
    weights = saved_network(tmp_path / "own.safetensors", "raft-stereo-realtime")
    done = bt("export", f"{weights},iterations=1", "--out", "net.onnx", "--size", "96x48", "--json", *pairs)
    assert json.loads(done.stdout)["inputs"]["left"] == [1, 3, 48, 96]
    assert build_matcher("net.onnx").predict(shots[0].left[:60, :110], shots[0].right[:60, :110]).shape == (
        60,
        110,
    )


def test_an_old_checkpoint_is_no_yolo_and_a_size_beyond_the_memory_is_refused(bt, monkeypatch):
    torch.save(
        build_network("mobilestereonet-3d").state_dict(), "old.pt", _use_new_zipfile_serialization=False
    )
    monkeypatch.setattr(stereo.psutil, "virtual_memory", lambda: SimpleNamespace(available=1e6))
    assert "mobilestereonet-3d needs about" in bt("export", "old.pt", "--size", "64x64", ok=False).stderr


@pytest.mark.parametrize("name", ["yolov8n", "yolo11n"])
def test_yolo_finds_the_same_instances(bt, need, mirror, pairs, shots, tmp_path, name):
    from importlib.util import find_spec

    from toolkit.segmentation.yolo import library

    need(find_spec("ultralytics"), "the yolo extra is not installed")
    library.prepare()
    from ultralytics.nn.tasks import SegmentationModel

    torch.manual_seed(0)
    network = SegmentationModel(library.architecture(name), nc=2, verbose=False)
    network.names = {0: "branch", 1: "trunk"}
    images = torch.tensor(np.array([shot.left[:128] for shot in shots])).permute(0, 3, 1, 2) / 255
    torch.save({"model": lively(network, images), "train_args": {"imgsz": 160}}, tmp_path / "best.pt")
    bt("export", tmp_path, "--out", "yolo.onnx", *pairs)
    for image in (shots[0].left, cv2.resize(shots[1].left, (97, 211))):
        wanted, got = (build_scorable(path, 1e-3)[0].detect(image)[:10] for path in ("best.pt", "yolo.onnx"))
        assert len(wanted) == len(got) > 3 and sum(coco_mask.area(one.rle) for one in wanted) > 500
        for one, other in zip(wanted, got, strict=True):
            assert (one.label, one.score) == (other.label, pytest.approx(other.score, rel=0.01))
            assert one.box_xywh_px == pytest.approx(other.box_xywh_px, abs=0.1)
            assert (coco_mask.decode(one.rle) != coco_mask.decode(other.rle)).mean() < 0.002
    assert build_segmentor("yolo.onnx", min_score=1e-3)(shots[0].left)


def test_a_wood_model(bt):
    from toolkit.occlusion.finder import WoodFinder

    assert "bt wood" in bt("export", "wood-lite", "--out", "wood.onnx").stdout
    assert WoodFinder.load("wood.onnx").card == WoodFinder.load().card


@pytest.mark.parametrize(("limit", "precision"), [(0.1, "int8"), (0.0, "float32")])
def test_int8_is_kept_only_where_it_holds(bt, pairs, shots, tmp_path, monkeypatch, limit, precision):
    monkeypatch.setattr(int8, "MAX_CHANGED", limit)
    monkeypatch.setattr(int8, "_SPANS", [(0.25, 1.0)])
    done = bt("export", "ridge", "--int8", "--out", "r.onnx", "--json", *pairs)
    report = json.loads(done.stdout)
    assert report["precision"] == precision and 0 < report["int8"][0]["changed"]["masks"] < 0.1
    assert (report["size_mb"] < 1) == (precision == "int8") == ("INT8 is not kept" not in done.stderr)
    assert len(build_segmentor("r.onnx")(shots[1].left)) == len(build_segmentor()(shots[1].left)) > 0


def test_a_graph_that_differs_is_not_written(bt, pairs, tmp_path, monkeypatch):
    real = check.in_pytorch
    monkeypatch.setattr(check, "in_pytorch", lambda *given: [out + 0.1 for out in real(*given)])
    assert "differs from PyTorch's" in bt("export", "ridge", "--out", "r.onnx", *pairs, ok=False).stderr
    assert not (tmp_path / "r.onnx").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "does not exist"),
        (["psmnet"], "has no weights"),
        (["sgbm-wls"], "is no network"),
        (["maskrcnn-r50-fpn"], "cannot be exported"),
        (["ridge-int8"], "exported already"),
        (["."], "holds no weights"),
        (["ridge", "--out", "r.txt"], "must end in .onnx"),
        (["ridge", "--out", "mine.onnx"], "no earlier export"),
        (["ridge", "--size", "64x64"], "leave out --size"),
        (["ridge", "--size", "big"], "WIDTHxHEIGHT"),
        (["ridge", "--dataset", "absent"], "absent does not exist"),
        (["cut.onnx"], "not a ridge model"),
        (["cut.safetensors"], "no readable safetensors"),
    ],
)
def test_refusals(bt, tmp_path, arguments, message):
    (tmp_path / "mine.onnx").write_bytes(weights := SHIPPED_WEIGHTS.read_bytes())
    for name in ("cut.onnx", "cut.safetensors"):
        (tmp_path / name).write_bytes(weights[:5000])
    assert message in bt("export", *arguments, ok=False).stderr
    assert (tmp_path / "mine.onnx").read_bytes() == weights and not (tmp_path / "runs").exists()
