from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.base.errors import ToolkitError
from toolkit.camera.lens import Lens
from toolkit.camera.rectify import rectification_maps, rig_from_lenses
from toolkit.camera.rig import Drift, StereoRig, zed_mini

TURN = cv2.Rodrigues(np.array([0.004, -0.01, 0.002]))[0]
SHIFT_M = np.array([-0.063, 0.0004, -0.0003])


def raw_rig(fisheye):
    terms = (-0.03, 0.005, 0.015, -0.008) if fisheye else (-0.17, 0.027, 1e-4, -2e-4, 0.0)
    left, right = Lens(385, 384, 328, 190, terms, fisheye), Lens(387, 386, 339, 184, terms, fisheye)
    return rig_from_lenses((672, 376), left, right, TURN, SHIFT_M)


def photograph(lens, point_m):
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    still = np.zeros(3)
    return project(point_m.reshape(1, 1, 3), still, still, lens.matrix, np.array(lens.distortion))[0].ravel()


def test_depth_follows_disparity_and_doffs():
    rig = StereoRig((640, 360), 700, 700, 319.5, 179.5, 0.063)
    assert rig.depth_m(30.0) == pytest.approx(1.47)
    assert replace(rig, doffs_px=12).depth_m(18.0) == pytest.approx(1.47)
    depths = rig.depth_m(np.float32([0, -1, np.nan, 44.1]))
    assert depths.dtype == np.float32
    np.testing.assert_allclose(depths, [np.nan, np.nan, np.nan, 1], rtol=1e-6)


def test_the_search_range_is_capped_at_a_third_of_the_width():
    assert zed_mini().disparity_range_px(0.4) == pytest.approx((0, 220.5))
    assert replace(zed_mini(), doffs_px=900).disparity_range_px(0.01) == (-640, 640)


@given(st.floats(0, 1919), st.floats(0, 1079), st.floats(0.3, 20))
def test_projection_undoes_unprojection(x, y, depth_m):
    rig = replace(zed_mini(), fy_px=1390)
    np.testing.assert_allclose(rig.project(rig.unproject((x, y), depth_m)), (x, y), atol=1e-6)


@pytest.mark.parametrize("fisheye", [False, True])
@given(st.floats(-0.5, 0.5), st.floats(-0.3, 0.3), st.floats(0.5, 5))
def test_a_point_seen_through_raw_lenses_is_found_at_its_range(fisheye, across, down, depth_m):
    rig, point_m = raw_rig(fisheye), np.array([across, down, 1]) * depth_m
    left = rig.rectify_points(photograph(rig.lenses[0], point_m), "left")[0]
    right = rig.rectify_points(photograph(rig.lenses[1], TURN @ point_m + SHIFT_M), "right")[0]
    assert right[1] == pytest.approx(left[1], abs=1e-4)
    found_m = rig.unproject(left, rig.depth_m(left[0] - right[0]))
    assert np.linalg.norm(found_m) == pytest.approx(np.linalg.norm(point_m), rel=1e-5)


@pytest.mark.parametrize("rig", [raw_rig(False), raw_rig(True), zed_mini((672, 376))])
@pytest.mark.parametrize("view", ["left", "right"])
def test_points_move_with_the_image(rig, view):
    rig = rig.with_drift(Drift(1.2, 0.002, -0.001, 0.4))
    xy = np.array([[0, 0], [671, 375], [300, 50]])
    x, y = rectification_maps(rig, view)
    raw = rig.unrectify_points(xy, view)
    np.testing.assert_allclose(raw, np.stack([x, y], -1)[xy[:, 1], xy[:, 0]], atol=1e-3)
    np.testing.assert_allclose(rig.rectify_points(raw, view), xy, atol=1e-5)


@pytest.mark.parametrize("fisheye", [False, True])
def test_the_rectified_view_has_no_empty_border(fisheye):
    for view in ("left", "right"):
        x, y = rectification_maps(raw_rig(fisheye), view)
        assert min(x.min(), y.min()) > -1 and x.max() < 672 and y.max() < 376


def test_a_disparity_offset_changes_depth_but_not_the_images():
    rig = raw_rig(False)
    corrected = rig.with_drift(Drift(disparity_px=0.5))
    assert corrected.depth_m(20.5) == pytest.approx(rig.depth_m(20.0))
    np.testing.assert_array_equal(corrected.matrix("right"), rig.matrix("right"))
    assert corrected.same_camera(rig) and not corrected.same_camera(raw_rig(True))
    assert corrected.with_drift(Drift()) == rig
    assert corrected.as_rectified() == rig.as_rectified()


@pytest.mark.parametrize("fault", [{"fx_px": 0}, {"baseline_m": -1}, {"cx_px": np.nan}, {"size_wh": (0, 9)}])
def test_an_impossible_rig_is_refused(fault):
    with pytest.raises(ToolkitError):
        replace(zed_mini(), **fault)
