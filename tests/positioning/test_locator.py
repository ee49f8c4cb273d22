import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from toolkit import Locator, Outline, StereoRig, ToolkitError, read_calibration, read_image
from toolkit.annotations.read import read_outlines
from toolkit.base.images import write_image
from toolkit.camera.calibration import write_calibration
from toolkit.camera.pair import rectify_pair
from toolkit.positioning.scene import Method, Scene, rectified_outline
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.stereo.sgbm import SgbmWls

RIG = StereoRig((640, 360), 700, 700, 319.5, 179.5, 0.063)
STICK = np.array([[380, 40], [394, 40], [454, 320], [440, 320]], float)
METHODS = ["trace", "centroid", "polygon"]
DENSE = METHODS[1:]


def bark(seed, level):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(360, 640)), (0, 0), 1.2)
    return np.dstack([(level + 110 * noise).clip(0, 255).astype(np.uint8)] * 3)


def stick_views(disparity_px=30, in_right=True):
    """A stick before a wall at 8 px. At 30 px it stands 1.47 m away."""
    wall, wood, mask = bark(0, 170), bark(1, 80), Outline((STICK,)).mask(RIG.size_wh)[..., None]
    left, right = np.where(mask, wood, wall), np.roll(wall, -8, axis=1)
    if in_right:
        right = np.where(np.roll(mask, -disparity_px, axis=1), np.roll(wood, -disparity_px, axis=1), right)
    return left, right


def constant(disparity_px):
    return lambda pair, _: np.full(pair.left.shape[:2], disparity_px, np.float32)


@pytest.mark.parametrize("method", METHODS)
def test_one_entry_for_each_branch_outline_in_order(method):
    trunk = Outline((STICK - (200, 0),), "trunk")
    line = np.array([[10, 10], [50, 50], [90, 90]])
    polygons = [np.empty((0, 2)), trunk, STICK, STICK + 2000, line]
    branches = Locator(RIG, method=method)(*stick_views(), polygons=polygons)
    assert [b.status for b in branches] == ["empty_outline", "ok", "off_image", "empty_outline"]
    assert [b.distance_m for b in branches] == [None, pytest.approx(1.47, abs=0.015), None, None]
    assert np.array_equal(branches[1].outline_px[0], STICK)


@pytest.mark.parametrize("method", DENSE)
def test_a_branch_missing_from_the_right_view_gets_no_distance(method):
    (branch,) = Locator(RIG, method=method)(*stick_views(in_right=False), polygons=[STICK])
    assert branch.distance_m is None


def test_a_branch_nearer_than_the_search_is_refused_as_such():
    views = stick_views(140)
    assert Locator(RIG, method="centroid")(*views, polygons=[STICK])[0].status == "out_of_range"
    (found,) = Locator(RIG, method="centroid", nearest_m=0.25)(*views, polygons=[STICK])
    assert found.distance_m == pytest.approx(0.315, abs=0.002)


@pytest.mark.parametrize(
    ("disparity_px", "status"), [(30, "ok"), (8, "ambiguous"), (33, "ambiguous"), (np.nan, "no_disparity")]
)
def test_a_matcher_is_believed_only_where_the_images_agree(disparity_px, status):
    (branch,) = Locator(RIG, stereo=constant(disparity_px))(*stick_views(), polygons=[STICK])
    assert branch.status == status


def test_reach_drops_found_branches_but_never_given_ones():
    locator = Locator(RIG, seg=lambda _: [Outline((STICK,))], stereo=constant(30), reach_m=1.2)
    assert locator(*stick_views()) == []
    assert locator(*stick_views(), polygons=[STICK])[0].ok
    locator.reach_m = 1.6
    assert locator(*stick_views())[0].ok


@pytest.mark.parametrize(
    "options",
    [
        {"method": "mean"},
        {"method": "centroid", "to_tool": np.eye(4)},
        {"method": "trace", "mad_k": 2},
        {"nearest_m": 400},
        {"stand_off_mm": float("nan")},
    ],
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(ToolkitError):
        Locator(RIG, **options)


@pytest.fixture
def shot(tmp_path):
    for name, view in zip(("left.png", "right.png"), stick_views(), strict=True):
        write_image(tmp_path / name, view)
    write_calibration(tmp_path / "rig.json", RIG)
    shape = {"label": "branch", "shape_type": "polygon", "points": STICK.tolist()}
    labels = {"shapes": [shape], "imagePath": "left.png", "imageWidth": 640, "imageHeight": 360}
    (tmp_path / "left.json").write_text(json.dumps(labels))
    return "locate", "left.png", "right.png", "--calib", "rig.json", "--masks", "left.json"


def read_ply(path):
    header, _, body = path.read_bytes().partition(b"end_header\n")
    points, faces = (int(line.split()[2]) for line in header.splitlines() if line.startswith(b"element"))
    assert len(body) == 15 * points + 13 * faces
    assert np.frombuffer(body, "u1,3<i4", faces, 15 * points)["f1"].max() == points - 1
    return np.frombuffer(body, "3<f4,3u1", points)["f0"]


def test_bt_locate_traces_by_default_and_writes_its_files(bt, shot, tmp_path):
    printed = json.loads(bt(*shot, "--json", "--out", "found").stdout)
    (branch,) = printed["branches"]
    assert set(branch) == {"status", "distance_m", "sigma_m", "diameter_mm", "axis_m", "outline_px", "cut"}
    assert branch["diameter_mm"] == pytest.approx(28.8, abs=2)
    assert json.loads((tmp_path / "found/branches.json").read_text()) == printed
    assert (read_image(tmp_path / "found/overlay.png") != read_image(tmp_path / "left.png")).any()
    assert read_ply(tmp_path / "found/branches.ply")[:, 2].mean() == pytest.approx(1.48, abs=0.02)


def test_stereo_alone_means_centroid(bt, shot):
    (branch,) = json.loads(bt(*shot, "--stereo", "sgbm-wls", "--json").stdout)["branches"]
    assert branch["distance_m"] == pytest.approx(1.47, abs=0.01) and branch["axis_m"] is None


def test_the_tracer_says_that_it_needs_no_matcher(bt, shot):
    result = bt(*shot, "--stereo", "sgbm-wls", "--method", "trace", "--json")
    assert result.stdout == bt(*shot, "--json").stdout and "not used" in result.stderr


def test_a_fault_of_the_pair_is_named_before_any_of_its_outlines(bt, shot):
    assert "swapped" in bt("locate", "right.png", "left.png", *shot[3:], ok=False).stderr
    assert "give the right image too" in bt("locate", "left.png", *shot[3:], ok=False).stderr


def test_an_opencv_contour_is_a_polygon_and_a_path_is_no_rig():
    mask = Outline((STICK,)).mask(RIG.size_wh).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    (branch,) = Locator(RIG, method="polygon")(*stick_views(), polygons=contours)
    assert branch.distance_m == pytest.approx(1.47, abs=0.015)
    with pytest.raises(ToolkitError, match="read_calibration"):
        Locator("calib.txt")


def test_the_tool_frame_moves_the_model_and_not_the_overlay(bt, shot, tmp_path):
    (tmp_path / "tool.yaml").write_text("translation_m: [0, 0, -1]")
    bt(*shot, "--out", "camera")
    bt(*shot, "--out", "tool", "--to-tool", "tool.yaml")
    shift = read_ply(tmp_path / "tool/branches.ply") - read_ply(tmp_path / "camera/branches.ply")
    assert np.allclose(shift, (0, 0, -1), atol=1e-5)
    assert (tmp_path / "tool/overlay.png").read_bytes() == (tmp_path / "camera/overlay.png").read_bytes()


def test_a_side_by_side_frame_gives_the_same(bt, shot, tmp_path):
    apart = bt(*shot, "--json").stdout
    write_image(tmp_path / "left.png", np.hstack(stick_views()))
    assert bt(*shot[:2], *shot[3:], "--json").stdout == apart


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda right: right.unlink(), "right.png"),
        (lambda right: right.write_bytes(right.read_bytes()[:9000]), "truncated"),
        (lambda right: write_image(right, read_image(right)[:300]), "differ in size"),
        (lambda right: write_image(right, np.full((360, 640, 3), 90, np.uint8)), "blank"),
        (lambda right: write_image(right, np.roll(read_image(right), 9, axis=0)), "rows"),
        (lambda right: write_image(right, np.roll(read_image(right), 50, axis=1)), "swapped"),
        (
            lambda right: write_calibration(right.with_name("rig.json"), replace(RIG, size_wh=(800, 600))),
            "800x600",
        ),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_files(bt, shot, tmp_path, spoil, cause):
    spoil(tmp_path / "right.png")
    result = bt(*shot, "--json", "--out", "found", ok=False)
    assert cause in result.stderr and not result.stdout
    assert not (tmp_path / "found").exists()


def test_an_input_is_never_overwritten(bt, shot):
    assert "overwritten" in bt(*shot, "--out", "left.json", ok=False).stderr


def test_locating_and_evaluating_import_no_torch(shot, tmp_path):
    script = (
        "import atexit, sys, toolkit.evaluation.run; from toolkit.cli.main import run;"
        "atexit.register(lambda: print('torch' in sys.modules)); run(sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, *shot[:5], "--json"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split()[-1] == "False"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("place", "metres", "centre_px"), [("INDOOR", 5, (965, 725)), ("OUTDOOR", 10, (995, 715))]
)
def test_the_target_in_raw_zed_mini_pairs(shared, method, place, metres, centre_px):
    folder = shared / "real/trees/zed-mini-campus"
    views = [read_image(next(folder.glob(f"{side}/{place}*UNREC*"))) for side in ("Left", "Right")]
    rig = read_calibration(folder / "SN10027514.conf").for_size((1920, 1080))
    board = np.add(centre_px, np.array([[-1, -1.5], [1, -1.5], [1, 1.5], [-1, 1.5]]) * 100 / metres)
    raw = rig.unrectify_points(board - 0.5) + 0.5
    assert rectified_outline(Outline((raw,)), rig).rings[0][0] == pytest.approx(board[0], abs=0.01)
    (branch,) = Locator(rig, method=method)(*views, polygons=[raw])
    print(f"\n{place}, {method}: {branch.status} {branch.distance_m}")
    assert branch.distance_m == pytest.approx(metres, rel=0.04)
    assert np.array_equal(branch.outline_px[0], raw)


def test_centroid_on_the_path_traced_pairs(shared):
    errors_mm = []
    for folder in sorted((shared / "rendered").glob("*/")):
        rig = read_calibration(folder / "calib.txt")
        outlines = read_outlines(folder / "left.json", folder / "left.jpg", rig.size_wh)
        views = read_image(folder / "left.jpg"), read_image(folder / "right.jpg")
        truths = json.loads((folder / "truth.json").read_text())["branches"]
        for branch, truth in zip(Locator(rig, method="centroid")(*views, outlines), truths, strict=True):
            errors_mm.append(1000 * abs((branch.distance_m or 0) - truth["distance_m"]))
    median, p95 = np.percentile(errors_mm, (50, 95))
    print(f"\n{len(errors_mm)} branches: median {median:.1f} mm, 95th percentile {p95:.1f} mm")
    assert median <= 3.5 and p95 <= 22


@pytest.mark.parametrize("other", [103, 105, 107])
def test_another_shots_right_view_gives_centroid_no_distance(shared, other):
    """The scenes share a backdrop, so the pair as a whole may still line up."""
    folder = shared / "rendered/forest-101"
    rig = read_calibration(folder / "calib.txt")
    views = read_image(folder / "left.jpg"), read_image(shared / f"rendered/forest-{other}/right.jpg")
    outlines = read_outlines(folder / "left.json", folder / "left.jpg", rig.size_wh)
    branches = Scene(rectify_pair(*views, rig), TraceSettings()).locate(outlines, Method(SgbmWls()))
    assert [branch.distance_m for branch in branches] == [None] * 3
