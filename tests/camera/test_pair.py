from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.base.errors import ToolkitError
from toolkit.base.images import write_image
from toolkit.camera.calibration import read_calibration
from toolkit.camera.pair import prepare_pair, read_views
from toolkit.camera.probe import probe
from toolkit.camera.rig import Drift, zed_mini

RIG = zed_mini((640, 360))


def unrectified(image, rig, view):
    """What the rig's raw camera sees of the scene in a rectified view."""
    width, height = rig.size_wh
    x, y = np.meshgrid(np.arange(-12.5, width + 16, 8), np.arange(-12.5, height + 16, 8))
    coarse = rig.rectify_points(np.stack([x, y], -1), view).reshape(*x.shape, 2).astype(np.float32)
    places = cv2.resize(coarse, None, fx=8, fy=8)[16 : 16 + height, 16 : 16 + width]
    return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


@given(st.floats(-2.7, 2.7), st.floats(3, 120))
def test_the_row_offset_is_measured_to_a_twentieth_of_a_pixel(textured, rows_px, disparity_px):
    rows = prepare_pair(*textured(rows_px=rows_px, disparity_px=disparity_px), RIG).rows
    np.testing.assert_allclose(rows.at([[0, 0], [639, 359]]), rows_px, atol=0.05)
    assert rows.count > 50 and rows.sigma_px < 0.05


def test_a_tilt_is_measured_and_a_corrected_rig_removes_it(textured):
    left, right = textured()
    drift = Drift(-1.0, 0.004, 0.002)
    right = cv2.warpAffine(right, drift.warp[:2], RIG.size_wh, borderMode=cv2.BORDER_REFLECT)
    assert prepare_pair(left, right, RIG).rows.at((620, 300)) == pytest.approx(2.0, abs=0.05)
    corrected = prepare_pair(left, right, RIG.with_drift(drift))
    np.testing.assert_allclose(corrected.rows.at([[20, 20], [620, 300]]), 0, atol=0.05)
    assert corrected.left is left


def test_each_fault_is_named(textured):
    left, right = textured()
    faults = {
        "swapped": (right, left),
        "same image": (left, cv2.imdecode(cv2.imencode(".jpg", left)[1], cv2.IMREAD_COLOR)),
        "right view is blank": (left, np.full_like(right, 90)),
        "nothing in common": (left, textured(seed=1)[1]),
        r"misaligned by 4\.0 px.*bt calibrate": textured(rows_px=4),
        r"misaligned by 2[45]\.\d px.*not rectified": textured(rows_px=25),
        "differ in size": (left, right[:-2]),
        "calibration is for image size 640x360": textured((320, 180)),
        "uint8": (left / 255, right / 255),
    }
    for cause, views in faults.items():
        with pytest.raises(ToolkitError, match=cause):
            prepare_pair(*views, RIG)


def test_negative_disparity_is_no_swap_where_doffs_allows_it(textured):
    assert prepare_pair(*textured(disparity_px=-30), replace(RIG, doffs_px=50)).rows.count > 50


def test_hard_but_sound_pairs_pass(textured):
    rng = np.random.default_rng(0)
    y, x = np.indices((360, 700))
    board = cv2.GaussianBlur((60 + 130 * ((x // 16 + y // 16) % 2)).astype(np.uint8), (0, 0), 1)
    assert abs(prepare_pair(board[:, :640], board[:, 23:663], RIG).rows.at((320, 180))) < 0.5
    walls = [np.clip(rng.normal(150, 2, (360, 640)), 0, 255).astype(np.uint8) for _ in range(2)]
    walls[0][:, 300:308] = walls[1][:, 280:288] = 70
    assert prepare_pair(*walls, RIG).rows.count == 0
    far = textured(disparity_px=0)
    far[0][:, 300:308] = far[1][:, 280:288] = 20
    assert prepare_pair(*far, RIG).rows.count > 50
    assert prepare_pair(*textured((1920, 1080), 30, 2, grain_px=0), zed_mini()).rows.at(
        (9, 9)
    ) == pytest.approx(2, abs=0.05)


def test_one_frame_or_two_files(textured, tmp_path):
    left, right = textured()
    for name, image in {"both": np.hstack([left, right]), "left": left, "odd": right[:, 1:]}.items():
        write_image(tmp_path / f"{name}.png", image)
    np.testing.assert_array_equal(read_views(tmp_path / "both.png"), (left, right))
    with pytest.raises(ToolkitError, match=r"left.png is 640x360 and .*odd.png is 639x360"):
        read_views(tmp_path / "left.png", tmp_path / "odd.png")
    with pytest.raises(ToolkitError, match="give the right image"):
        read_views(tmp_path / "odd.png")


def test_no_sound_pair_is_refused_and_every_swap_is(shared):
    calibrations = [*shared.glob("rendered/*/calib.txt"), *shared.glob("real/stereo/*/*/calib.txt")]
    assert len(calibrations) == 24
    for path in calibrations:
        names = ("left.jpg", "right.jpg") if "rendered" in path.parts else ("im0.png", "im1.png")
        (left, right), rig = read_views(*(path.with_name(name) for name in names)), read_calibration(path)
        assert abs(prepare_pair(left, right, rig).rows.at(np.divide(rig.size_wh, 2))) < 0.45
        with pytest.raises(ToolkitError, match="swapped"):
            prepare_pair(right, left, rig)


@pytest.mark.parametrize(
    ("scene", "board_px", "stated_m"), [("indoor", (965, 725), 5), ("outdoor", (995, 715), 10)]
)
def test_the_real_zed_mini(campus, scene, board_px, stated_m):
    rig, views = campus
    pair = prepare_pair(*views[scene, "raw"], rig)
    assert pair.rows.at(board_px) == pytest.approx(0.9, abs=0.15)
    matches = probe(pair.left, pair.right, dense=True)
    on_board = np.linalg.norm(matches.left_px - board_px, axis=1) < 300 / stated_m
    assert rig.depth_m(np.median(matches.disparity_px[on_board])) == pytest.approx(stated_m, rel=0.04)
    assert abs(prepare_pair(*views[scene, "sdk"], rig.as_rectified()).rows.at(board_px)) < 0.3
    with pytest.raises(ToolkitError, match=r"already rectified.*--rectified"):
        prepare_pair(*views[scene, "sdk"], rig)
    with pytest.raises(ToolkitError, match="Leave out --rectified"):
        prepare_pair(*views[scene, "raw"], rig.as_rectified())
    with pytest.raises(ToolkitError, match="swapped"):
        prepare_pair(*views[scene, "raw"][::-1], rig)


def test_every_factory_file_tells_raw_from_rectified(shared, campus):
    folder = shared / "rendered/forest-103"
    views = read_views(folder / "left.jpg", folder / "right.jpg")
    for path in (shared / "real/zed-calibration/factory-files").glob("*.conf"):
        rig = read_calibration(path)
        raw = [unrectified(view, rig, name) for view, name in zip(views, ("left", "right"), strict=True)]
        assert prepare_pair(*raw, rig).rows.at((960, 540)) == pytest.approx(-0.29, abs=0.1)
        assert prepare_pair(*views, rig.as_rectified()).rows.count
        with pytest.raises(ToolkitError, match="already rectified"):
            prepare_pair(*views, rig)
        with pytest.raises(ToolkitError, match="are raw"):
            prepare_pair(*raw, rig.as_rectified())
        with pytest.raises(ToolkitError, match="misaligned"):
            prepare_pair(*campus[1]["outdoor", "raw"], rig)
