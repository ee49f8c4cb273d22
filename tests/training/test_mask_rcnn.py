import json
import pickle
import subprocess

import pytest

from toolkit.base.errors import ToolkitError
from toolkit.segmentation.mask_rcnn.environment import find_python
from toolkit.segmentation.segmentor import build_scorable, build_segmentor
from toolkit.training.mask_rcnn.options import detectron2_options
from toolkit.training.runs import Run
from toolkit.training.settings import TrainSettings

TRAIN = ("train", "seg", "--model", "maskrcnn-r50-fpn", "--dataset", "sticks", "--image-size", 64)
SMALL = ("--set", "mask_grid=14", "--set", "MODEL.RPN.POST_NMS_TOPK_TEST=5")
SMALL += ("--set", "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE=8")

# Untrained weights in the model zoo's own form. Silenced residuals keep frozen batch norm finite.
SAVE_ZOO_FILE = """
import pickle, sys, torch
from detectron2 import model_zoo
from detectron2.modeling import build_model
config = model_zoo.get_config("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml")
config.MODEL.DEVICE = "cpu"
torch.manual_seed(0)
state = {key: value.numpy() for key, value in build_model(config).state_dict().items()}
state |= {key: state[key] / 100 for key in state if key.endswith(("stem.conv1.weight", "conv3.weight"))}
pickle.dump({"model": state, "__author__": "a test"}, open(sys.argv[1], "wb"), protocol=4)
"""


@pytest.fixture
def python(need, mirror):
    need(find_python(), "detectron2 is not set up: run `make detectron2`")
    return find_python()


@pytest.fixture
def sticks(make_sticks):
    return make_sticks(("train", "train", "val", "test"))


def test_a_diverged_run_keeps_its_checkpoint_which_predicts(bt, python, sticks, tmp_path):
    # The rate leaps at the schedule's first drop, which falls into the third epoch.
    leap = (
        "--set",
        "SOLVER.GAMMA=1e30",
        "--set",
        "SOLVER.STEPS=[200000]",
        "--set",
        "SOLVER.WEIGHT_DECAY=1e-3",
    )
    command = (*TRAIN, *SMALL, *leap, "--from-scratch", "--epochs", 3, "--batch", 1, "--out", "run")
    error = bt(*command, ok=False).stderr
    assert "Epoch 2 of 3: loss" in error and "became NaN in epoch 3" in error
    assert Run.open(tmp_path / "run").record.status == "failed"

    error = bt(*command, ok=False).stderr
    assert "Resuming" in error and "Epoch 2" not in error and "became NaN in epoch 3" in error
    found = build_segmentor(tmp_path / "run", min_score=0).detector.detect(sticks.pairs()[0].image("left"))
    assert found and all(
        each.rle["size"] == [96, 128] and each.label in ("branch", "trunk") for each in found
    )


def test_it_trains_from_the_model_zoos_file(bt, python, sticks, mirror):
    subprocess.run([python, "-c", SAVE_ZOO_FILE, mirror / "model_final_f10217.pkl"], check=True)
    result = bt(*TRAIN, *SMALL, "--epochs", 1, "--json")
    assert "Downloading" in result.stderr
    assert json.loads(result.stdout)["segmentors"][0]["scores"]["instances"] == 1
    classes = build_scorable("maskrcnn-r50-fpn", 0.5)[0].classes
    assert (len(classes), classes[0]) == (80, "person")


def test_a_checkpoint_never_runs_its_code(python, trap, tmp_path):
    (tmp_path / "trap.pkl").write_bytes(pickle.dumps({"model": trap}))
    with pytest.raises(ToolkitError, match="code is never run"):
        build_segmentor(tmp_path / "trap.pkl")
    assert not trap.sprung.exists()


def test_without_detectron2_the_error_says_how_to_get_it(bt, sticks, tmp_path, monkeypatch):
    monkeypatch.delenv("BT_DETECTRON2_PYTHON", raising=False)
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    assert "make detectron2" in bt(*TRAIN, ok=False).stderr
    assert not (tmp_path / "runs").exists()
    entries = {entry["name"]: entry for entry in json.loads(bt("models", "--json").stdout)["models"]}
    assert not entries["maskrcnn-r50-fpn"]["runs_here"] and entries["ridge"]["runs_here"]


def test_the_mask_grid_reaches_each_heads_pooler():
    def options(model, **settings):
        return detectron2_options(TrainSettings(model=model, **settings), 1920)

    assert (
        options("maskrcnn-r50-fpn", options={"mask_grid": 56})["MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION"] == 28
    )
    assert options("maskrcnn-r50-c4", options={"mask_grid": 56})["MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION"] == 56
    assert not any("POOLER" in key or "_SIZE" in key for key in options("maskrcnn-r50-fpn", reference=True))
    with pytest.raises(ToolkitError, match="even number"):
        options("maskrcnn-r50-fpn", options={"mask_grid": 57})
