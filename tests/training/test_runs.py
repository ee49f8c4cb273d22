import json
import sys
from pathlib import Path

import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.evaluation.seg_table import SegRow
from toolkit.training import launch, segmentors
from toolkit.training.job import FRAMES_FOLDER
from toolkit.training.recipes import read_recipe
from toolkit.training.runs import Run, finished_runs, link_run, plan_run
from toolkit.training.settings import TrainSettings, parse_options

RECIPES = Path(__file__).resolve().parents[2] / "training"
SETTINGS = TrainSettings(model="yolov8n", epochs=5)


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch, mirror):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(segmentors, "training_obstacle", lambda family: None)


def changed(**settings):
    return SETTINGS.model_copy(update=settings)


def interrupted(dataset, out=None):
    run = plan_run("seg", SETTINGS, dataset, out).saved("training")
    (run.folder / "last.pt").touch()
    return run


def test_the_same_settings_resume_and_others_get_a_folder_of_their_own(sticks):
    folder = interrupted(sticks).folder
    assert folder == Path("runs/seg/yolov8n")
    assert plan_run("seg", changed(batch=1), sticks, None).folder == folder
    assert plan_run("seg", changed(epochs=6), sticks, None).folder.name == "yolov8n-2"
    with pytest.raises(ToolkitError, match="epochs was 5, not 6"):
        plan_run("seg", changed(epochs=6), sticks, folder)


def test_a_run_does_not_resume_on_changed_data(sticks):
    folder = interrupted(sticks).folder
    sticks.add(np.zeros((96, 128, 3), np.uint8))
    with pytest.raises(ToolkitError, match="data set has changed"):
        plan_run("seg", SETTINGS, sticks, folder)


def test_what_an_abandoned_attempt_prepared_serves_only_the_same_run(sticks, monkeypatch):
    found = []

    def killed(run):
        found.append((run.folder / FRAMES_FOLDER).exists())
        (run.folder / FRAMES_FOLDER).mkdir(exist_ok=True)
        raise KeyboardInterrupt

    def attempt(settings):
        with pytest.raises(KeyboardInterrupt):
            launch.train_run("seg", settings, sticks, Path("run"), str)

    monkeypatch.setattr(launch, "_supervise", killed)
    for settings in SETTINGS, changed(batch=1), changed(image_size=64):
        attempt(settings)
    sticks.set_outlines(sticks.pairs()[0], "left", [])
    attempt(changed(image_size=64))
    assert found == [False, True, False, False]


def test_a_rerun_links_a_run_that_was_killed_as_it_finished(sticks):
    interrupted(sticks, Path("far")).saved("finished")
    assert not finished_runs(sticks)
    launch.train_run("seg", SETTINGS, sticks, Path("far"), str)
    assert [run.name for run in finished_runs(sticks)] == ["far"]


def test_a_later_node_writes_and_prints_nothing_and_waits_for_the_first(bt, sticks, monkeypatch):
    started = []
    monkeypatch.setenv("NODE_RANK", "1")
    monkeypatch.setattr(launch, "_supervise", lambda run: started.append(run.is_on_record))
    monkeypatch.setattr(launch, "_LEADER_MINUTES", -1)
    command = ("train", "seg", "--dataset", "sticks", "--nodes", 2, "--out", "run")
    assert "No node has started run" in bt(*command, ok=False).stderr and not Path("run").exists()
    plan_run("seg", TrainSettings(model="ridge", nodes=2), sticks, Path("run/ridge")).saved("training")
    Path("one.yaml").write_text("runs: {ridge: }")
    assert not bt(*command, "--recipe", "one.yaml").stdout and started == [True]
    assert [path.name for path in Path("run").rglob("*")] == ["ridge", "run.json"]
    assert "Only ridge" in bt(*command, "--model", "yolov8n", ok=False).stderr


def test_a_folder_of_other_files_is_left_alone(bt, sticks):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    for what in (("--model", "yolov8n"), ("--recipe", RECIPES / "paper-segmentors.yaml")):
        assert (
            "another --out"
            in bt("train", "seg", *what, "--dataset", "sticks", "--out", "mine", ok=False).stderr
        )
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]


def test_finished_runs_are_found_wherever_they_lie(sticks, tmp_path):
    far = interrupted(sticks, tmp_path / "far" / "away")
    link_run(far, sticks)
    assert finished_runs(sticks) == []
    far.saved("finished")
    interrupted(sticks).saved("finished")
    assert [run.name for run in finished_runs(sticks)] == ["away", "yolov8n"]
    assert finished_runs(sticks, "stereo") == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"splits": ()}, "is empty"),
        ({"label": None}, "has no outlines"),
        ({"label": "trunk"}, "no outlined branch"),
        ({"label": "limb"}, "has the classes limb"),
        ({"splits": ("train", "test")}, "val split"),
    ],
)
def test_unfit_data_stops_before_anything_is_written(bt, make_sticks, data, cause):
    make_sticks(**data)
    assert cause in bt("train", "seg", "--model", "yolov8n", "--dataset", "sticks", ok=False).stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--model", "yolo"), "yolov9e, maskrcnn-r50-c4"),
        (("--epochs", 0), "epochs"),
        (("--minutes", "nan"), "minutes"),
        (("--set", "lr0"), "KEY=VALUE"),
        (("--weights", "w.pt", "--from-scratch"), "exclude each other"),
        (("--weights", "absent.pt"), "absent.pt"),
        (("--model", "maskrcnn-r50-fpn", "--weights", "w.pt"), "cannot start from"),
    ],
)
def test_bad_settings_are_named(bt, sticks, arguments, cause):
    Path("w.pt").touch()
    assert cause in bt("train", "seg", "--dataset", "sticks", *arguments, ok=False).stderr


def test_a_recipe_skips_finished_runs_and_survives_a_killed_one(bt, sticks, tmp_path, monkeypatch):
    killed = tmp_path / "python"
    killed.write_text("#!/bin/sh\nkill -9 $$\n")
    killed.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(killed))
    Path("two.yaml").write_text("settings: {epochs: 5}\nruns:\n  yolov8x:\n  yolov8n:\n")
    bt("train", "seg", "--recipe", "two.yaml", "--dataset", "sticks", ok=False)
    done = Run.open(Path("runs/seg/two/yolov8n")).saved("finished")
    (done.folder / "metrics.json").write_text(SegRow(name="yolov8n", weights_mb=7).model_dump_json())

    result = bt("train", "seg", "--recipe", "two.yaml", "--dataset", "sticks", ok=False)
    assert "1 of 2 runs" in result.stderr and "already finished" in result.stderr
    first, second = json.loads(Path("runs/seg/two/segmentors.json").read_text())["segmentors"]
    assert "memory runs out" in first["error"] and "--batch" in first["error"]
    assert second["weights_mb"] == 7


def test_the_recipes_hold_the_experiments_that_they_name():
    paper = read_recipe(RECIPES / "paper-segmentors.yaml", {})
    assert len({run.model for run in paper.values()}) == 14
    assert {(run.epochs, run.reference, run.from_scratch) for run in paper.values()} == {(100, True, False)}
    duel = read_recipe(RECIPES / "ridge-vs-yolo.yaml", {"minutes": 3, "options": {"cache": "ram"}})
    assert {(run.minutes, run.from_scratch) for run in duel.values()} == {(3, True)}
    assert duel["yolov8s"].options.items() >= {"mask_ratio": 1, "cache": "ram"}.items()


def test_a_start_on_the_command_line_replaces_the_recipes():
    Path("two.yaml").write_text("runs: {ridge: {from_scratch: true}, yolov8n: {weights: a.pt}}")
    for start in {"weights": Path("mine")}, {"from_scratch": True}:
        for run in read_recipe(Path("two.yaml"), start).values():
            assert run == TrainSettings(model=run.model, **start)


@pytest.mark.parametrize(
    "runs", ["{../up: {model: ridge}}", "{ridge: {epoch: 3}}", "{resnet: }", "{}", "[ridge]"]
)
def test_a_wrong_recipe_is_refused_whole(runs):
    Path("wrong.yaml").write_text(f"runs: {runs}")
    with pytest.raises(ToolkitError):
        read_recipe(Path("wrong.yaml"), {})


def test_options_keep_their_types():
    parsed = parse_options(["lr0=1e-3", "rect = True", "cache=ram", "SOLVER.STEPS=[1,2]"])
    assert parsed == {"lr0": 0.001, "rect": True, "cache": "ram", "SOLVER.STEPS": [1, 2]}


def test_a_damaged_image_is_named_before_training(bt, sticks):
    path = sticks.pairs("train")[0].image_path("left")
    path.write_bytes(path.read_bytes()[:500])
    error = bt("train", "seg", "--model", "yolov8n", "--from-scratch", "--dataset", "sticks", ok=False).stderr
    assert f"{path} is truncated" in error
