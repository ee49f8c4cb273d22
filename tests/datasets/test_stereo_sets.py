import pickle
from dataclasses import replace

import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.base.images import write_image, write_pfm
from toolkit.camera.rig import zed_mini
from toolkit.datasets.simulator.shot import simulate
from toolkit.datasets.stereo.plausible import check_disparity, check_some
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.datasets.stereo.sets import open_stereo_set
from toolkit.datasets.stereo.tubes import tube_disparity
from toolkit.datasets.store import Dataset

SHAPE = (6, 10)


def put(root, values, *paths):
    for path in paths:
        image = np.broadcast_to(values, SHAPE if np.ndim(values) < 2 else np.shape(values)).copy()
        (write_pfm if path.endswith(".pfm") else write_image)(root / path, image)


def views(root, *paths, shape=SHAPE):
    put(root, np.zeros((*shape, 3), np.uint8), *paths)


@pytest.fixture(scope="module")
def real(shared):
    return {sample.name: sample for sample in open_stereo_set(shared / "real/stereo")}


@pytest.fixture(scope="module")
def shot():
    return simulate(3, distance_m=1.0, kind="backdrop", rig=zed_mini((640, 360)))


def test_the_real_files_of_every_layout_carry_one_view_onto_the_other(real):
    assert len(real) == 16 and all(check_disparity(sample) for sample in real.values())
    largest = {name.split("/")[-1]: round(np.nanmax(s.disparity_px)) for name, s in real.items()}
    wanted = {"Aloe": 70, "Cones": 55, "000046_10": 66, "A-0032-0006": 130, "forest_1s": 61, "ArtL": 56}
    assert wanted.items() <= largest.items()
    art = real["middlebury2014-quarter/ArtL"]
    assert art.rig.doffs_px and 0.1 < art.occluded.mean() < 0.3
    assert 0.1 < real["sceneflow-sample/RGB_cleanpass/A-0032-0006"].occluded.mean() < 0.2


@pytest.mark.parametrize(
    ("factor", "fault"), [(-1, "sign"), (256, "scale"), (0.25, "scale"), (1.17, "scale")]
)
def test_a_wrong_scale_or_sign_is_named(real, factor, fault):
    for name in "kitti2015-sample/training/000046_10", "middlebury2003-2006/Cones":
        with pytest.raises(ToolkitError, match=f"{name}: .* implausible {fault}"):
            check_disparity(replace(real[name], disparity_px=real[name].disparity_px * factor))


def test_depth_in_place_of_disparity_stops_a_set_but_one_odd_pair_does_not(real):
    good = real["middlebury2014-quarter/Motorcycle"]
    depth = replace(good, name="depth", disparity_px=1000 * good.rig.depth_m(good.disparity_px))
    with pytest.raises(ToolkitError, match="implausible"):
        check_some([depth])
    check_some([good, replace(good, name="dark", right=good.right * 0)])
    assert check_disparity(replace(good, disparity_px=good.disparity_px * np.nan)) is None


@pytest.mark.parametrize(
    "folders",
    [("image_2", "image_3", "disp_occ_0", "disp_noc_0"), ("colored_0", "colored_1", "disp_occ", "disp_noc")],
)
def test_kitti(tmp_path, folders):
    left, right, everywhere, visible = folders
    sides = (left, right, "image_0", "image_1") if left == "colored_0" else (left, right)
    views(
        tmp_path,
        *(f"{p}/{s}/000007_{t}.png" for p in ("training", "testing") for s in sides for t in (10, 11)),
    )
    put(tmp_path, np.uint16([0, 640, 640] + [5120] * 7), f"training/{everywhere}/000007_10.png")
    put(tmp_path, np.uint16([0, 0, 0] + [5120] * 7), f"training/{visible}/000007_10.png")
    put(tmp_path, np.uint8([0] * 9 + [2]), "training/obj_map/000007_10.png")
    pairs = open_stereo_set(tmp_path)
    assert [entry.name for entry in pairs.entries] == ["testing/000007_10", "training/000007_10"]
    (sample,) = pairs.with_disparity()
    np.testing.assert_array_equal(sample.disparity_px[0, :4], [np.nan, 2.5, 2.5, 20])
    assert np.flatnonzero(sample.occluded[0]).tolist() == [1, 2]
    assert np.flatnonzero(sample.foreground[0]).tolist() == [9]
    assert open_stereo_set(tmp_path, disparity_scale=128)[1].disparity_px[0, 1] == 5


def test_scene_flow_keeps_its_makers_test_set_and_whole_sequences(tmp_path):
    sequences = [f"things/PASS/{s}" for s in ("TEST/A/0000", "TRAIN/A/0000", "TRAIN/B/0001")]
    for sequence in *sequences, "driving/PASS/15mm_focallength/scene_forwards/fast":
        for frame in "0006", "0007":
            put(tmp_path, np.float32(3), f"{sequence.replace('PASS', 'disparity')}/left/{frame}.pfm")
            for kind in "frames_cleanpass", "frames_finalpass":
                views(
                    tmp_path,
                    *(f"{sequence.replace('PASS', kind)}/{s}/{frame}.png" for s in ("left", "right")),
                )
    pairs = open_stereo_set(tmp_path)
    assert len(pairs.with_disparity()) == 16 and (pairs[0].disparity_px == 3).all()
    assert ["TEST" in entry.name for entry in pairs.entries] == [split == "test" for split in pairs.splits]
    assert len({(entry.scene, split) for entry, split in zip(pairs.entries, pairs.splits, strict=True)}) == 4
    assert len(pairs.of_split("val")) == 4


def test_eth3d_with_its_truth_apart_and_middlebury_at_each_scale(tmp_path):
    views(tmp_path, *(f"two_view_training/forest_1s/im{n}.png" for n in (0, 1)))
    put(tmp_path, np.float32(7), "two_view_training_gt/forest_1s/disp0GT.pfm")
    put(tmp_path, np.uint8([128] + [255] * 9), "two_view_training_gt/forest_1s/mask0nocc.png")
    (forest,) = open_stereo_set(tmp_path / "two_view_training")
    assert (forest.disparity_px == 7).all() and forest.occluded.sum() == SHAPE[0]
    for scene, names, shape, scale in [
        ("venus", ("im2.ppm", "im6.ppm", "disp2.pgm"), (383, 434), 8),
        ("conesH", ("im2.ppm", "im6.ppm", "disp2.pgm"), (750, 900), 2),
        ("Art", ("Illum1/Exp1/view1.png", "Illum1/Exp1/view5.png", "disp1.png"), (555, 695), 2),
    ]:
        views(tmp_path / scene, *names[:2], shape=shape)
        put(tmp_path / scene, np.full(shape, 48, np.uint8), names[2])
        assert (open_stereo_set(tmp_path / scene)[0].disparity_px == 48 / scale).all()


def test_a_split_stays_as_a_set_grows_and_variants_of_a_scene_share_it(tmp_path):
    def grown(numbers):
        scenes = [f"Scene{n}x{variant}" for n in numbers for variant in ("", "E", "-perfect")]
        views(tmp_path, *(f"{scene}/im{side}.png" for scene in scenes for side in (0, 1)))
        pairs = open_stereo_set(tmp_path)
        return {entry.name: split for entry, split in zip(pairs.entries, pairs.splits, strict=True)}

    before, after = grown(range(20, 40)), grown(range(20))
    assert before.items() <= after.items() and set(before.values()) == {"train", "val", "test"}
    assert all(after[f"Scene{n}x"] == after[f"Scene{n}xE"] == after[f"Scene{n}x-perfect"] for n in range(30))


def test_a_missing_set_says_where_to_get_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, site in (
        ("kitti2012", "data_stereo_flow"),
        ("d/Scene_Flow", "freiburg"),
        ("ETH3D", "eth3d.net"),
    ):
        with pytest.raises(ToolkitError, match=site):
            open_stereo_set(source)
    (tmp_path / "datasets/middlebury").mkdir(parents=True)
    with pytest.raises(ToolkitError, match=r"holds no stereo pairs.*middlebury\.edu"):
        open_stereo_set("middlebury")


def test_a_map_of_another_size_is_refused_and_loose_pairs_need_no_truth(tmp_path):
    views(tmp_path, "a/tree_left.png", "a/tree_right.png", "b/im0.png", "b/im1.png")
    assert open_stereo_set(tmp_path / "a")[0].disparity_px is None
    put(tmp_path, np.ones((3, 5), np.float32), "b/disp0.pfm")
    with pytest.raises(ToolkitError, match="10x6 but 'disparity_px' is 5x3"):
        open_stereo_set(tmp_path / "b")[0]


def test_our_own_data_set_reaches_a_loaders_worker(tmp_path, shot):
    Dataset.create(tmp_path).add(
        shot.left, shot.right, shot.rig, split="val", outlines=shot.outlines, disparity_px=shot.disparity_px
    )
    assert not open_stereo_set(tmp_path, "test")
    (sample,) = pickle.loads(pickle.dumps(open_stereo_set(tmp_path, "val")))
    assert ((sample.instances > 0) == (shot.instances > 0)).mean() > 0.995
    assert sample.branch_mask.any() and len(sample.references) == len(shot.references)


def test_tubes_agree_with_the_simulators_own_map(shot, shared):
    sample = StereoSample.from_shot("shot", shot)
    gaps_px = np.abs(tube_disparity(sample) - shot.disparity_px)[sample.branch_mask]
    assert np.isfinite(gaps_px).mean() > 0.8 and np.nanpercentile(gaps_px, 90) < 0.1
    rendered = open_stereo_set(shared / "rendered/lab-100")[0]
    depth_m = rendered.rig.depth_m(tube_disparity(rendered))
    assert np.nanmean(depth_m) == pytest.approx(rendered.references[0].distance_m, abs=0.01)
