import json
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.datasets.check import check_dataset
from toolkit.datasets.records import SplitRule
from toolkit.datasets.references import Reference
from toolkit.datasets.store import Dataset

WRITER = """
import sys
import numpy as np
from toolkit.datasets.store import Dataset
dataset = Dataset.create(sys.argv[1])
for seed in range(int(sys.argv[2]), int(sys.argv[3])):
    image = np.random.default_rng(seed).integers(0, 256, (90, 160, 3), np.uint8)
    print(dataset.add(image, image[::-1], name="shot").name, flush=True)
"""


@pytest.fixture
def dataset(tmp_path):
    return Dataset.create(tmp_path / "set")


def test_a_pair_comes_back_as_it_went_in(dataset, toy):
    left, right = toy.views(0)
    disparity_px = np.full((180, 320), 30, np.float32)
    disparity_px[3, 7] = np.nan
    instances = np.full((180, 320), 300, np.uint16)
    reference = Reference(at_px=(50, 25), distance_m=1.47, origin="tape")
    dataset.add(
        left,
        right,
        toy.rig,
        name="../a b",
        set_distance_m=1.5,
        outlines={"left": [toy.box(10.25, 20, 90, 30)], "right": []},
        references=[reference],
        disparity_px=disparity_px,
        layers={"instances": instances},
    )
    (pair,) = Dataset.open(dataset.path).pairs()
    assert (pair.name, pair.set_distance_m, pair.rig, pair.references) == ("a-b", 1.5, toy.rig, [reference])
    assert np.array_equal(pair.image("left"), left) and np.array_equal(pair.image("right"), right)
    assert np.array_equal(pair.disparity_px(), disparity_px, equal_nan=True)
    assert np.array_equal(pair.layer("instances"), instances)
    assert pair.outlines("left")[0].bounds_px == (10.25, 20, 90, 30) and pair.outlines("right") == []


def test_the_same_pixels_are_stored_once_and_a_name_is_never_reused(dataset, toy):
    first = dataset.add(*toy.views(0), toy.rig, name="shot")
    assert dataset.add(*toy.views(0), toy.rig, name="other").name == first.name
    assert dataset.add(*toy.views(1), toy.rig, name="SHOT").name.startswith("SHOT-")
    shutil.rmtree(first.folder)
    dataset.add(*toy.views(0), toy.rig, name="shot")
    assert len(dataset.pairs()) == 2


def test_other_folders_and_later_formats_are_refused(tmp_path, dataset):
    with pytest.raises(ToolkitError, match="holds other files"):
        Dataset.create(tmp_path)
    (dataset.path / "dataset.json").write_text('{"format": "branch-toolkit-dataset", "version": 2}')
    with pytest.raises(ToolkitError, match="version 2"):
        Dataset.open(dataset.path)


def test_a_full_disk_leaves_no_half_pair(dataset, toy, monkeypatch):
    calls = []

    def fsync(_):
        calls.append(1)
        if len(calls) == 3:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(ToolkitError, match="No space"):
        dataset.add(*toy.views(0), toy.rig)
    assert not list((dataset.path / "pairs").iterdir())
    assert dataset.add(*toy.views(0), toy.rig).is_stereo


def test_writers_that_race_or_are_killed_lose_no_finished_pair(tmp_path, toy):
    def start(first, stop):
        command = [sys.executable, "-c", WRITER, tmp_path / "set", str(first), str(stop)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    with start(0, 20) as one, start(10, 30) as two, start(100, 10_000) as killed:
        finished = {killed.stdout.readline().strip() for _ in range(3)}
        killed.kill()
        raced = [writer.communicate()[0].split() for writer in (one, two)]
    assert one.returncode == two.returncode == 0
    assert raced[0][10:] == raced[1][:10] and len({*raced[0], *raced[1]}) == 30
    dataset = Dataset.open(tmp_path / "set")
    dataset.add(*toy.views(0))
    assert finished | {*raced[0], *raced[1]} <= set(dataset.names())
    assert not list((dataset.path / "pairs").glob(".*"))
    assert not check_dataset(dataset)[1]


@pytest.mark.parametrize(
    ("count", "wanted"),
    [(1, {"test"}), (2, {"test", "train"}), (3, {"test", "train", "val"}), (8, {"test", "train", "val"})],
)
def test_small_sets_have_a_test_pair(dataset, toy, count, wanted):
    for seed in range(count):
        dataset.add(*toy.views(seed), set_distance_m=(1, 1.5, 2)[seed % 3])
    assert {pair.split for pair in dataset.assign_splits()} == wanted


@pytest.mark.parametrize("batch", [1, 60])
def test_splits_are_balanced_by_distance_and_never_change(dataset, toy, batch):
    splits = {}
    for seed in range(60):
        dataset.add(toy.views(seed)[0], set_distance_m=(1, 1.5, 2)[seed % 3])
        if (seed + 1) % batch == 0:
            now = {pair.name: pair.split for pair in dataset.assign_splits()}
            assert splits.items() <= now.items()
            splits = now
    assert {p.name: p.split for p in dataset.assign_splits(SplitRule(test=0.9, seed=5))} == splits
    counts = Counter((pair.set_distance_m, pair.split) for pair in dataset.pairs())
    for distance_m in (1, 1.5, 2):
        for split, share in (("train", 14), ("val", 2), ("test", 4)):
            assert abs(counts[distance_m, split] - share) <= 1


def test_bursts_and_near_duplicates_share_a_split(dataset, toy):
    for seed in range(6):
        image = toy.views(seed)[0]
        dataset.add(image, name=f"{seed}a", group=f"burst{seed}")
        dataset.add((image * 0.9).astype(np.uint8), name=f"{seed}b")
    dataset.assign_splits()
    for seed in range(6):
        dataset.add(toy.views(seed + 50)[0], name=f"{seed}c", group=f"burst{seed}")
    pairs = dataset.assign_splits()
    assert len({(pair.name[0], pair.split) for pair in pairs}) == 6
    assert len({pair.split for pair in pairs}) == 3
    with pytest.raises(ToolkitError, match="is in the test split"):
        dataset.add(toy.views(99)[0], group=f"burst{dataset.pairs('test')[0].name[0]}", split="train")


def test_model_labelled_views_are_no_test_truth(dataset, toy):
    outlines = {"left": [toy.box(10, 20, 90, 30)], "right": [toy.box(0, 20, 60, 30, model_labelled=True)]}
    held = dataset.add(*toy.views(0), name="held", split="test", outlines=outlines)
    dataset.add(*toy.views(1), split="train", outlines=outlines)
    assert held.outlines("right") is None and len(held.outlines("right", drafts=True)) == 1
    assert [image.name for image in dataset.labelled_images("test").images] == ["held_left.png"]
    assert len(dataset.labelled_images("train").images) == 2


def test_relabelling_changes_the_fingerprint_and_keeps_the_earlier_outlines(dataset, toy, tmp_path):
    pair = dataset.add(*toy.views(0), outlines={"left": [toy.box(10, 20, 90, 30)]})
    before = dataset.fingerprint()
    assert Dataset.open(shutil.copytree(dataset.path, tmp_path / "copy")).fingerprint() == before
    dataset.set_outlines(pair, "left", [])
    assert dataset.fingerprint() != before
    assert len(json.loads((pair.folder / "history" / "0001.left.outlines.json").read_text())["outlines"]) == 1
