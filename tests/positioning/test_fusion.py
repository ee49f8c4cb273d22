import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.annotations.outline import Outline
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig
from toolkit.positioning.fusion import boundary_points, fuse, neighbourhood, triple_centroids, within_mad
from toolkit.positioning.settings import FusionSettings

RIG = StereoRig((400, 200), 700, 700, 199.5, 99.5, 0.063)
STRIP = Outline((np.array([[20, 96], [380, 96], [380, 104], [20, 104]]),))


@pytest.mark.parametrize("sampling", ["centroid", "polygon"])
def test_mad_rejects_a_streak_that_pulls_the_plain_mean(sampling):
    disparity = np.full((200, 400), 30.0)
    disparity[:, 100:160] = 5
    disparity[:, 200:230] = np.nan
    assert fuse(disparity, STRIP, RIG, FusionSettings(sampling)).distance_m == pytest.approx(1.47)
    assert fuse(disparity, STRIP, RIG, FusionSettings(sampling, mad_k=math.inf)).distance_m > 2.2


def test_no_disparity_gives_no_distance():
    assert fuse(np.full((200, 400), np.nan), STRIP, RIG, FusionSettings()).distance_m is None


def test_the_mad_is_unscaled_as_in_the_paper():
    values = np.array([-1, 0, 0, 1, 1, -1, 3, -3.1, 0, np.nan])
    assert within_mad(values, 3).tolist() == [True] * 7 + [False, True, False]


def test_boundary_points_are_evenly_spaced_or_the_vertices():
    assert len(boundary_points(STRIP, 12, RIG.size_wh)) == round(736 / 12)
    assert np.array_equal(boundary_points(STRIP, 0, RIG.size_wh), STRIP.rings[0])


def test_triples_are_of_nearest_points():
    points = np.array([[0, 0], [100, 0], [3, 0], [103, 0], [0, 3], [100, 3], [500, 500]], float)
    assert triple_centroids(points).tolist() == [[1, 1], [101, 1]]


def test_eight_neighbours_ring_the_centroid():
    assert sorted(neighbourhood(8).tolist()) == [[x, y] for x in (-1, 0, 1) for y in (-1, 0, 1)]


@given(st.lists(st.tuples(st.floats(-500, 900), st.floats(-300, 500)), max_size=12), st.integers(0, 30))
def test_any_polygon_samples_only_inside_the_image(points, neighbours):
    outline = Outline((np.array(points),))
    samples = fuse(np.full((200, 400), 30.0), outline, RIG, FusionSettings(neighbours=neighbours))
    assert ((samples.xy_px >= 0) & (samples.xy_px < RIG.size_wh)).all()
    assert samples.distance_m is None or samples.distance_m == pytest.approx(1.47)


@pytest.mark.parametrize("bad", [{"mad_k": 0}, {"mad_k": math.nan}, {"neighbours": -1}, {"spacing_px": 0.01}])
def test_bad_settings(bad):
    with pytest.raises(ToolkitError):
        FusionSettings(**bad)
