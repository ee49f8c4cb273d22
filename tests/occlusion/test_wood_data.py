import json
import shutil
from collections import defaultdict

import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.camera.rgbd import d435
from toolkit.camera.rig import zed_mini
from toolkit.datasets.records import SPLITS
from toolkit.datasets.rgbd import read_frame, wood_pairs
from toolkit.datasets.simulator.depth_sensor import sense_depth
from toolkit.datasets.simulator.fill import add_simulated
from toolkit.datasets.simulator.fill_wood import add_wood, plan_frames
from toolkit.datasets.simulator.grove import Grove
from toolkit.datasets.store import Dataset


def test_splits_go_by_tree_and_two_of_nine_forms_are_held_out():
    by_tree, by_form = defaultdict(set), defaultdict(set)
    for order in plan_frames(0, (0, 9 * 6 * 3), 3, SPLITS):
        by_tree[order.tree].add(order.split)
        by_form[order.form].add(order.split)
    assert all(len(splits) == 1 for splits in by_tree.values())
    assert sorted(map(sorted, by_form.values())) == [["test"]] * 2 + [["test", "train", "val"]] * 7


def test_the_target_is_the_wood_without_its_foliage(view):
    wood = np.isfinite(view.wood_m)
    assert np.nanmax(view.wood_m) < 10 and np.nanmax(view.depth_m) <= 10
    assert 0.1 < view.hidden[wood].mean() < 0.8 and not view.hidden[~wood].any()
    gap_m = view.wood_m - view.depth_m
    assert abs(np.nanmedian(gap_m[wood & ~view.hidden])) < 0.03
    assert np.nanmedian(gap_m[view.hidden]) > 0.2
    change = np.abs(view.image.astype(int) - view.bare).mean(axis=2)
    assert np.median(change[view.hidden]) > 1.5 * np.median(change[wood & ~view.hidden])


def test_a_flight_is_a_helix_that_faces_the_stem():
    grove, rng = Grove("black-alder", (0,)), np.random.default_rng(0)
    poses = np.array([grove.pose(4, share, rng) for share in np.linspace(0, 1, 30)])
    x, y, z = poses[:, :, 3].T
    assert (np.diff(y) < 0).all()
    assert abs(np.diff(np.unwrap(np.arctan2(z, x))).sum()) == pytest.approx(6 * np.pi)
    assert ((poses[:, 0, 2] * x + poses[:, 2, 2] * z) / np.hypot(x, z) < -0.8).all()


def test_depth_noise_grows_with_the_square_of_the_distance_up_to_the_cut_off():
    def wall(depth_m):
        return sense_depth(np.full((240, 320), 1 / depth_m, np.float32), 616, np.random.default_rng(1))

    assert np.nanstd(wall(4)) / np.nanstd(wall(1)) == pytest.approx(16, rel=0.1)
    assert 0.002 < np.nanstd(wall(1)) < 0.008 and np.isnan(wall(1)).any()
    assert np.isnan(wall(15)).all()


def test_simulation_resumes_and_then_goes_on_to_new_trees(trees, tmp_path):
    copy = Dataset.open(shutil.copytree(trees.path, tmp_path / "set"))
    shutil.rmtree(copy.path / "pairs" / "sycamore-0-0008-000")
    assert add_wood(copy.path, 9, rig=d435((96, 72))) == 1
    assert copy.fingerprint() == trees.fingerprint()
    assert add_wood(copy.path, 1, rig=d435((96, 72))) == 1
    assert "elm-0-0009-000" in copy.names()


def test_a_copied_set_keeps_its_layers(bt, trees):
    bt("dataset", "add", trees.path, "--dataset", "copy")
    first, second = trees.pairs()[0], Dataset.open("copy").pairs()[0]
    assert all(np.array_equal(first.layer(n), second.layer(n)) for n in ("bare", "depth", "wood", "hidden"))


def test_simulated_stereo_pairs_serve_as_frames(tmp_path):
    add_simulated(tmp_path, 1, kind="plain", rig=zed_mini((192, 108)))
    (pair,) = wood_pairs(Dataset.open(tmp_path), "test")
    wood_m, labelled = read_frame(pair).wood_m, pair.layer("instances") > 0
    assert wood_m[labelled] == pytest.approx(pair.rig.depth_m(pair.disparity_px())[labelled], abs=1e-3)


def test_own_frames_and_targets_are_added(bt, view, frame_files):
    command = ("dataset", "add", "rgb.png", "--depth", "depth.png", "--dataset", "own", "--json")
    assert json.loads(bt(*command, "--wood", "wood.npy").stdout)["counts"] == {"added": 1}
    assert json.loads(bt(*command, "--wood", "wood.npy").stdout)["counts"] == {"already there": 1}
    (pair,) = Dataset.open("own").pairs()
    frame = read_frame(pair)
    np.testing.assert_allclose(frame.wood_m, view.wood_m, atol=6e-4)
    assert frame.hidden[view.hidden].mean() > 0.6
    np.save("other.npy", view.wood_m + 0.5)
    assert "other depth" in bt(*command, "--wood", "other.npy", ok=False).stderr
    assert "--wood" in bt(*command, ok=False).stderr
    (pair.folder / "layers" / "depth.png").unlink()
    with pytest.raises(ToolkitError, match="missing"):
        read_frame(pair)


def test_folders_are_matched_by_name(bt, frame_files):
    names = {"rgb.png": "rgb/color_07.png", "depth.png": "d/07_depth.png", "wood.npy": "w/07.npy"}
    for source, name in (*names.items(), ("rgb.png", "rgb/color_08.png")):
        (frame_files / name).parent.mkdir(exist_ok=True)
        shutil.copy(source, name)
    result = bt("dataset", "add", "rgb", "--depth", "d", "--wood", "w", "--dataset", "own", ok=False)
    assert "color_08.png" in result.stderr and Dataset.open("own").names() == ["color_07"]
