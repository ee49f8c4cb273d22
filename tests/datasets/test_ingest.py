import base64
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from toolkit.base.images import encode_image, write_image
from toolkit.camera.calibration import write_calibration
from toolkit.datasets.ingest.layout import match_views, stated_distance_m
from toolkit.datasets.references import branch_references
from toolkit.datasets.store import Dataset


def stored():
    return {pair.name: pair for pair in Dataset.open("datasets/branches").pairs()}


def write_labelme(path, image, size_wh, *outlines):
    shapes = [{"label": o.label, "shape_type": "polygon", "points": o.rings[0].tolist()} for o in outlines]
    content = {"shapes": shapes, "imagePath": image, "imageWidth": size_wh[0], "imageHeight": size_wh[1]}
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(content))


@pytest.fixture
def shots(bt, toy):
    """shots/left and shots/right with two pairs, and their calibration."""
    for seed in range(2):
        for side, image in zip(("left", "right"), toy.views(seed), strict=True):
            write_image(Path(f"shots/{side}/{seed}.png"), image)
    write_calibration(Path("shots/rig.json"), toy.rig)


@pytest.mark.parametrize(
    ("left", "right", "name"),
    [
        ("left/0042.png", "right/0042.jpg", "0042"),
        ("LEFT/left000042.PNG", "Right/right000042.png", "000042"),
        ("tree_L_3.png", "tree_R_3.png", "tree_3"),
        ("day1/12L.png", "day1/12R.png", "day1-12"),
        ("imgLeft7.png", "imgRight7.png", "img7"),
        ("Left/ZED-L1-10.png", "Right/ZED-R1-10.png", "ZED-1-10"),
        ("row_L/left.png", "row_L/right.png", "row_L"),
        ("left_bank/3_left.png", "left_bank/3_right.png", "left_bank-3"),
        ("cam0/5.png", "cam1/5.png", "5"),
        ("5_cam0.png", "5_cam1.png", "5"),
        ("training/image_2/6_10.png", "training/image_3/6_10.png", "training-6_10"),
        ("Piano/im0.png", "Piano/im1.png", "Piano"),
    ],
)
def test_views_are_matched_by_name(left, right, name):
    root = Path("root")
    (shot,) = match_views(root, [root / right, root / left])
    assert (shot.left, shot.right, shot.name) == (root / left, root / right, name)


@pytest.mark.parametrize(
    "names",
    [
        ("image_0.png", "image_1.png", "image_2.png", "image_3.png"),
        ("im0.png", "im1.png", "im2.png", "im3.png"),
        ("left/1.png", "right/2.png"),
    ],
)
def test_numbered_images_are_no_pairs(names):
    assert not any(shot.right for shot in match_views(Path("root"), [Path("root", name) for name in names]))


def test_two_rows_called_left_and_right_keep_their_own_pairs():
    paths = [
        Path("root", row, f"1_{side}.png") for row in ("left_row", "right_row") for side in ("left", "right")
    ]
    assert [(s.left, s.right) for s in match_views(Path("root"), paths)] == [
        tuple(paths[:2]),
        tuple(paths[2:]),
    ]


@pytest.mark.parametrize(
    ("name", "distance_m"),
    [
        ("1.5m/left/1.png", 1.5),
        ("a_150cm_L.png", 1.5),
        ("1p5m/1.png", 1.5),
        ("1_5m/1.png", 1.5),
        ("run_1_5m/1.png", None),
        ("10mm/ZED-M-1080.png", None),
        ("day1_2m/1.png", None),
        ("pine_2m/1.png", 2),
    ],
)
def test_a_set_distance_is_read_only_where_it_is_plain(name, distance_m):
    assert stated_distance_m(Path("root"), Path("root", name)) == distance_m


@pytest.mark.parametrize("right", ["shots/rechts", "elsewhere/b"])
def test_two_folders_of_any_name_are_left_then_right(bt, shots, right):
    Path("elsewhere").mkdir()
    Path("shots/left").rename("shots/links")
    Path("shots/right").rename(right)
    add = ("dataset", "add", "--calib", "shots/rig.json")
    assert "swapped" in bt(*add, right, "shots/links", ok=False).stderr
    bt(*add, "shots/links", right)
    assert [(name, pair.is_stereo) for name, pair in stored().items()] == [("0", True), ("1", True)]


def test_masks_named_by_side_are_no_photographs(bt, shots):
    for folder in ("masks_left", "Right Mask"):
        write_image(Path("shots", folder, "0.png"), np.zeros((180, 320), np.uint8))
    assert json.loads(bt("dataset", "add", "shots", "--json").stdout)["counts"] == {"added": 2}


def test_file_names_that_are_not_utf_8(bt, shots, need):
    need(sys.platform == "linux", "other systems forbid such names")
    name = os.fsdecode(b"f\xf6hre")
    for side in ("left", "right"):
        Path(f"shots/{side}/0.png").rename(f"shots/{side}/{name}.png")
    Path("shots/left/1.png").rename(f"shots/left/{name}-lone.png")
    result = json.loads(bt("dataset", "add", "shots", "--json", ok=False).stdout)
    assert result["counts"] == {"added": 1, "refused": 2} and list(stored()) == ["f-hre"]


def test_a_label_file_of_points_alone_does_not_say_that_there_is_no_wood(bt, shots):
    for name, shapes in (("0", [{"label": "branch", "shape_type": "point", "points": [[5, 5]]}]), ("1", [])):
        content = {"shapes": shapes, "imagePath": f"{name}.png", "imageWidth": 320, "imageHeight": 180}
        Path(f"shots/left/{name}.json").write_text(json.dumps(content))
    bt("dataset", "add", "shots")
    assert [pair.outlines() for pair in stored().values()] == [None, []]


def test_two_left_folders_are_no_pair(bt, shots):
    Path("day2").mkdir()
    Path("shots/right").rename("day2/left")
    assert "not named as" in bt("dataset", "add", "shots/left", "day2/left", ok=False).stderr


def test_sound_pairs_are_added_once_and_the_others_named(bt, toy, shots):
    write_image(Path("shots/left/lone.png"), toy.views(5)[0])
    for side, image in zip(("right", "left"), toy.views(6), strict=True):
        write_image(Path(f"shots/{side}/swap.png"), image)
    for counts in ({"added": 2, "refused": 2}, {"already there": 2, "refused": 2}):
        result = json.loads(bt("dataset", "add", "shots", "--distance", 1.5, "--json", ok=False).stdout)
        assert result["counts"] == counts
    why = {Path(refusal["where"]).name: refusal["why"] for refusal in result["refused"]}
    assert "no right view" in why["lone.png"] and "swapped" in why["swap.png"]
    assert {name: (p.rig, p.set_distance_m) for name, p in stored().items()} == dict.fromkeys(
        "01", (toy.rig, 1.5)
    )


def test_without_a_calibration_nothing_is_made(bt, shots):
    Path("shots/rig.json").rename("camera.json")
    assert "--calib" in bt("dataset", "add", "shots", ok=False).stderr
    assert not Path("datasets").exists()
    bt("dataset", "add", "shots/left/0.png", "shots/right/0.png", "--calib", "camera.json")
    assert (
        "1 already there, 1 added"
        in bt("dataset", "add", "shots/left", "shots/right", "--calib", "camera.json").stdout
    )


def test_another_calibration_replaces_the_stored_one_only_when_asked(bt, toy, shots):
    bt("dataset", "add", "shots")
    write_calibration(Path("shots/rig.json"), replace(toy.rig, baseline_m=0.12))
    assert "--update" in bt("dataset", "add", "shots", ok=False).stderr
    assert stored()["0"].rig == toy.rig
    bt("dataset", "add", "shots", "--update")
    assert stored()["0"].rig.baseline_m == 0.12


@pytest.mark.parametrize("later", [False, True])
def test_a_frame_and_its_labels_are_split_into_views(bt, toy, later):
    write_image(Path("frames/f.png"), np.hstack(toy.views(0)))
    write_calibration(Path("frames/rig.json"), toy.rig)
    labels = "labels/f.json" if later else "frames/f.json"
    write_labelme(labels, "f.png", (640, 180), toy.box(50, 10, 90, 20), toy.box(340, 10, 380, 20))
    bt("dataset", "add", "frames")
    if later:
        bt("annotate", "import", labels)
    pair = stored()["f"]
    assert np.array_equal(pair.image("right"), toy.views(0)[1])
    assert [pair.outlines(view)[0].bounds_px[0] for view in pair.views] == [50, 20]


def test_import_finds_the_view_and_keeps_a_persons_work(bt, toy, shots):
    bt("dataset", "add", "shots")
    write_labelme("labels/a.json", r"D:\pine\right\1.png", (320, 180), toy.box(5, 5, 50, 9, label="Ast"))
    assert "--map" in bt("annotate", "import", "labels", ok=False).stderr
    for words in ("1 view labelled", "1 view unchanged"):
        assert words in bt("annotate", "import", "labels", "--map", "ast=branch").stdout
    assert [(n, v) for n, pair in stored().items() for v in pair.views if pair.outlines(v)] == [
        ("1", "right")
    ]
    write_labelme("labels/a.json", "right/1.png", (160, 90), toy.box(5, 5, 60, 9))
    assert "--overwrite" in bt("annotate", "import", "labels", ok=False).stderr
    assert stored()["1"].outlines("right")[0].bounds_px == (5, 5, 50, 9)
    bt("annotate", "import", "labels", "--overwrite")
    assert stored()["1"].outlines("right")[0].bounds_px == (10, 10, 120, 18)


def test_import_trusts_pixels_over_names(bt, toy, shots):
    bt("dataset", "add", "shots")
    write_labelme("left/0.json", "0.png", (320, 180), toy.box(5, 5, 50, 9))
    assert "several stored images" in bt("annotate", "import", "left/0.json", ok=False).stderr
    write_image(Path("left/0.png"), toy.views(7)[0])
    assert "no stored view" in bt("annotate", "import", "left/0.json", ok=False).stderr
    write_image(Path("left/0.png"), toy.views(1)[1])
    bt("annotate", "import", "left/0.json")
    assert stored()["1"].outlines("right") and stored()["0"].outlines("left") is None


def test_a_data_set_is_merged_into_another(bt, toy):
    source = Dataset.create("other")
    source.add(
        *toy.views(0),
        toy.rig,
        name="a",
        split="val",
        outlines={"right": []},
        layers={"occlusion": np.ones((180, 320), np.uint8)},
    )
    bt("dataset", "add", "other")
    assert Dataset.open("datasets/branches").fingerprint() == source.fingerprint()
    assert stored()["a"].layer("occlusion").all()


def test_rendered_pairs_bring_their_outlines_and_truth(bt, shared):
    folders = [shared / "rendered" / name for name in ("forest-101", "lab-104")]
    bt("dataset", "add", *folders)
    for folder in folders:
        pair, truth = stored()[folder.name], json.loads((folder / "truth.json").read_text())
        assert pair.set_distance_m == truth["nominal_m"]
        assert [r.distance_m for r in branch_references(pair)] == [b["distance_m"] for b in truth["branches"]]
        assert pair.image_path("left").read_bytes() == (folder / "left.jpg").read_bytes()


def test_raw_and_rectified_zed_pairs_are_told_apart(bt, shared):
    folder = shared / "real/trees/zed-mini-campus"
    assert "--rectified" in bt("dataset", "add", folder, ok=False).stderr
    bt("dataset", "add", folder, "--rectified")
    assert (
        sorted(("UNREC" in name, pair.rig.is_raw) for name, pair in stored().items())
        == [(False, False)] * 2 + [(True, True)] * 2
    )


@pytest.mark.parametrize(
    ("folder", "options", "count"),
    [
        ("eth3d-two-view", (), 4),
        ("kitti2015-sample", (), 1),
        ("sceneflow-sample", (), 1),
        ("middlebury2003-2006/Cones", ("--disparity-scale", 4), 1),
    ],
)
def test_public_sets_bring_disparity_that_aligns_their_views(bt, shared, folder, options, count):
    bt("dataset", "add", shared / "real/stereo" / folder, *options)
    assert len(stored()) == count
    for pair in stored().values():
        disparity_px, left, right = pair.disparity_px(), pair.image("left").astype(int), pair.image("right")
        y, x = np.nonzero(np.isfinite(disparity_px))
        gaps = [
            np.abs(
                left[y, x] - right[y, np.clip(np.rint(x - scale * disparity_px[y, x]).astype(int), 0, None)]
            ).mean()
            for scale in (1, 0.75, 1.33)
        ]
        assert gaps[0] == min(gaps)


def test_single_views_come_with_a_label_export(bt, shared):
    bt(
        "dataset",
        "add",
        shared / "real/branches/loblolly-pine/valid/_annotations.coco.json",
        "--map",
        "limb=branch",
    )
    pairs = stored().values()
    assert len(pairs) == 35 and not any(pair.is_stereo or pair.split for pair in pairs)
    assert sum(len(pair.outlines()) for pair in pairs) == 693


def test_both_views_share_a_split_even_as_single_views(bt, toy, shots):
    bt("dataset", "add", "shots", "--single")
    Dataset.open("datasets/branches").add(toy.views(9)[0], toy.views(1)[1], name="pair-1")
    bt("dataset", "split")
    assert len({(name[-1], pair.split) for name, pair in stored().items()}) == 2


def test_an_image_that_only_its_label_file_holds(bt, toy):
    write_labelme("a.json", "a.png", (320, 180), toy.box(5, 5, 50, 9))
    embedded = base64.b64encode(encode_image(toy.views(0)[0], ".png")).decode()
    Path("a.json").write_text(json.dumps(json.loads(Path("a.json").read_text()) | {"imageData": embedded}))
    bt("annotate", "import", "a.json")
    assert np.array_equal(stored()["a"].image(), toy.views(0)[0])


@pytest.mark.parametrize("target", ["coco", "yolo"])
def test_our_own_exports_come_back_unchanged(bt, toy, target):
    outlines = {"left": [toy.box(5.25, 5, 50, 9)], "right": [toy.box(1, 5, 20, 90, label="trunk")]}
    Dataset.create("datasets/branches").add(*toy.views(0), toy.rig, split="train", outlines=outlines)
    bt("convert", "datasets/branches", "--to", target, "--out", "export")
    assert "2 views unchanged" in bt("annotate", "import", "export").stdout
