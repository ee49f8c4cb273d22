import cv2
import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_image, read_pfm, write_image
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.camera.rows import RowOffset
from toolkit.stereo.matcher import build_matcher
from toolkit.stereo.preprocess import PREPROCESSING, level_views
from toolkit.stereo.sgbm import SgbmWls


def texture(width, height, seed=0):
    noise = np.random.default_rng(seed).normal(size=(height, width)).astype(np.float32)
    grey = sum(scale * cv2.GaussianBlur(noise, (0, 0), scale) for scale in (1, 4))
    return np.dstack([(128 + 70 * grey).clip(0, 255).astype(np.uint8)] * 3)


def shifted_pair(shift_px, size_wh=(320, 120)):
    width, height = size_wh
    wall = texture(width + 200, height)
    left, right = (wall[:, start : start + width].copy() for start in (100, 100 + shift_px))
    return StereoPair(left, right, zed_mini(size_wh))


@pytest.mark.parametrize("preprocess", PREPROCESSING)
def test_the_left_edge_is_blind_only_where_the_right_view_is(preprocess):
    disparity = SgbmWls(preprocess)(shifted_pair(20), (0, 100))
    assert disparity.dtype == np.float32 and disparity.shape == (120, 320)
    assert (np.abs(disparity[:, 26:] - 20) < 0.5).mean() > 0.99
    assert not (disparity > np.arange(320)).any()


def test_negative_disparities_of_a_rig_with_an_offset():
    disparity = build_matcher("sgbm")(shifted_pair(-12), (-30, 20))
    assert (np.abs(disparity[:, :300] + 12) < 0.5).mean() > 0.99


def test_the_quarter_size_look_keeps_a_thin_near_bar():
    pair = shifted_pair(10, (1280, 160))
    bar = texture(24, 160, seed=1)
    pair.left[:, 700:724], pair.right[:, 530:554] = bar, bar
    assert np.nanmedian(SgbmWls()(pair, (0, 220))[:, 706:718]) == pytest.approx(170, abs=0.5)


def test_a_small_blank_patch_is_filled_in_the_map_but_not_for_measuring():
    pair = shifted_pair(20, (1100, 200))
    pair.right[40:160, 100:200] = texture(100, 120, seed=2)
    pair.left[40:160, 120:220] = 128
    stages = SgbmWls().stages(pair, (0, 60))
    assert np.isfinite(stages["wls-filled"][70:130, 145:195]).all()
    assert np.isnan(stages["wls"][70:130, 145:195]).mean() > 0.3


def test_the_row_offset_is_taken_out():
    pair = shifted_pair(0)
    lower = StereoPair(pair.left, np.roll(pair.left, 2, axis=0), pair.rig, RowOffset(2.0))
    left, right = level_views(lower)
    assert np.array_equal(left[:-2], right[:-2])


def test_wrong_names_list_the_right_ones():
    with pytest.raises(ToolkitError, match="sgbm-wls"):
        build_matcher("sbgm")
    with pytest.raises(ToolkitError, match="denoise"):
        SgbmWls("sharpen")


@pytest.fixture
def views(tmp_path):
    pair = shifted_pair(20, (480, 240))
    write_image(tmp_path / "left.png", pair.left)
    write_image(tmp_path / "right.png", pair.right)
    return "left.png", "right.png"


def test_bt_disparity_writes_the_map_and_every_stage(bt, views, tmp_path):
    bt(
        "disparity",
        *views,
        "--stereo",
        "sgbm-wls",
        "--max-disparity",
        48,
        "--out",
        "left.pfm",
        "--stages",
        "s",
    )
    assert np.nanmedian(read_pfm(tmp_path / "left.pfm")) == pytest.approx(20, abs=0.1)
    assert read_image(tmp_path / "left.pfm.png").shape == (240, 480, 3)
    names = {path.stem.partition("-")[2] for path in (tmp_path / "s").iterdir()}
    assert names >= {"left", "right", "left-preprocessed", "right-preprocessed", "sgbm", "wls"}


def test_bt_disparity_refuses_bad_input_and_writes_nothing(bt, views, tmp_path):
    assert "swapped" in bt("disparity", *views[::-1], ok=False).stderr
    assert ".pfm" in bt("disparity", *views, "--out", "left.png", ok=False).stderr
    assert "--calib" in bt("disparity", *views, "--nearest", 1, ok=False).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == list(views)
    write_image(tmp_path / "one.png", shifted_pair(0, (320, 180)).left)
    assert "right image too" in bt("disparity", "one.png", ok=False).stderr


def test_a_real_scene_with_measured_disparity(bt, shared, tmp_path):
    scene = shared / "real/stereo/middlebury2014-quarter/Motorcycle"
    bt("disparity", scene / "im0.png", scene / "im1.png", "--calib", scene / "calib.txt")
    error = np.abs(read_pfm(tmp_path / "disparity.pfm") - read_pfm(scene / "disp0GT.pfm"))
    assert (error[read_image(scene / "mask0nocc.png")[..., 0] == 255] < 2).mean() > 0.9
