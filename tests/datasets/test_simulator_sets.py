"""`bt dataset simulate` and the embedded set."""

import json
import shutil

import numpy as np
import pytest

from toolkit.base import defaults
from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import write_calibration
from toolkit.camera.rig import zed_mini
from toolkit.datasets import embedded
from toolkit.datasets.references import branch_references
from toolkit.datasets.simulator.shot import simulate
from toolkit.datasets.store import Dataset

RIG = zed_mini((320, 180))


@pytest.fixture
def add(bt, tmp_path):
    write_calibration(tmp_path / "rig.json", RIG)

    def call(*options):
        result = bt("dataset", "simulate", "--dataset", "set", "--calib", "rig.json", "--json", *options)
        return json.loads(result.stdout)

    return call


def test_a_stored_pair_holds_the_shot_that_its_record_names(add):
    assert add("--count", 3) == {"dataset": "set", "added": 3, "pairs": 3}
    pairs = Dataset.open("set").pairs()
    assert [pair.set_distance_m for pair in pairs] == [1, 1.5, 2]
    pair = pairs[1]
    shot = simulate(pair.record.capture["simulator"]["seed"], distance_m=1.5, rig=RIG)
    np.testing.assert_array_equal(pair.image("right"), shot.right)
    np.testing.assert_array_equal(pair.disparity_px(), shot.disparity_px)
    np.testing.assert_array_equal(pair.layer("instances"), shot.instances)
    np.testing.assert_array_equal(pair.layer("occlusion"), shot.occlusion)
    assert branch_references(pair) == shot.references
    assert len(pair.outlines("right")) == len(shot.outlines["right"])


def test_adding_never_repeats_a_pair(add):
    add("--count", 2)
    add("--count", 2)
    assert add("--count", 2, "--seed", 1)["pairs"] == 6
    assert len({pair.record.digests["left"] for pair in Dataset.open("set").pairs()}) == 6


def test_an_interrupted_command_resumes_to_the_same_set(add, tmp_path):
    add("--count", 4)
    whole = {pair.name: pair.record for pair in Dataset.open("set").pairs()}
    for name in list(whole)[2:]:
        shutil.rmtree(tmp_path / "set" / "pairs" / name)
    assert add("--count", 4)["added"] == 2
    assert {pair.name: pair.record for pair in Dataset.open("set").pairs()} == whole


def test_bad_options_leave_nothing_behind(bt, tmp_path):
    assert "give metres" in bt("dataset", "simulate", "--distance", 150, ok=False).stderr
    assert "choose from" in bt("dataset", "simulate", "--kind", "palm", ok=False).stderr
    assert not list(tmp_path.iterdir())


def test_simulated_pairs_join_real_ones_only_in_a_set_that_is_named(bt):
    Dataset.create(defaults.DATASET).add(np.zeros((20, 30, 3), np.uint8))
    assert "--dataset" in bt("dataset", "simulate", "--count", 1, ok=False).stderr
    bt("dataset", "simulate", "--count", 1, "--dataset", defaults.DATASET)
    assert len(Dataset.open(defaults.DATASET).names()) == 2


def test_the_embedded_set_is_made_split_by_split_until_the_user_has_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(embedded, "PAIRS", {"train": 5, "val": 1, "test": 1})
    assert embedded.resolve_dataset(None, ["test"]).names() == ["test-000"]
    assert "SIMULATED" in capsys.readouterr().err
    test, val = embedded.resolve_dataset(None, ["val", "test"]).pairs()
    assert "Simulating 1 pair" in capsys.readouterr().err
    assert (test.split, val.split) == ("test", "val") and test.references != val.references

    Dataset.create(defaults.DATASET)
    assert embedded.resolve_dataset(None, ["test"]).path == defaults.DATASET
    with pytest.raises(ToolkitError, match="not a data set"):
        embedded.resolve_dataset(tmp_path / "typo", ["test"])
