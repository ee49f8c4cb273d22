import cv2
import numpy as np
import pytest

from toolkit.camera.rig import zed_mini
from toolkit.datasets.simulator.flight import APPROACH_FRAMES, Flight, fly

RIG = zed_mini((480, 270))


@pytest.fixture(scope="module")
def flight():
    return Flight(4, kind="pine", rig=RIG)


def in_scene(moment, points_m):
    return np.asarray(points_m) @ moment.pose.axes.T + moment.pose.position_m


def test_the_approach_runs_from_far_to_near_and_back_on_one_branch(flight):
    moments = [flight.moment(index) for index in (0, 75, APPROACH_FRAMES - 1, 2 * APPROACH_FRAMES - 2)]
    cuts_m = [moment.references[moment.target_id].cut.point_m for moment in moments]
    assert [cut[2] for cut in cuts_m] == pytest.approx([2.5, 1.5, 0.5, 2.5], abs=0.06)
    assert np.ptp([in_scene(m, cut) for m, cut in zip(moments, cuts_m, strict=True)], axis=0).max() < 0.03
    assert moments[1].time_s == 2.5 and all(np.hypot(*moment.blur_px) > 0 for moment in moments)


def test_a_frame_does_not_depend_on_those_before_it(flight):
    *_, last = fly(4, 2, first=99, kind="pine", rig=RIG)
    np.testing.assert_array_equal(last.views, flight.moment(100).views)


def test_the_truth_lies_on_the_swaying_wood(flight):
    moment = flight.moment(120)
    for number, truth in zip(moment.branch_ids, moment.shot.references, strict=True):
        x, y = np.rint(RIG.project(truth.axis_m)).astype(int).T
        on_it = moment.shot.instances[y, x] == 1 + moment.shot.limb_ids["left"].index(number)
        above_m = np.array(truth.axis_m)[:, 2] - RIG.depth_m(moment.shot.disparity_px[y, x])
        assert on_it.mean() > 0.6 and 0.7 < np.median((above_m / truth.radius_m)[on_it]) < 2


def test_wind_moves_tips_more_than_cuts_and_calm_moves_nothing():
    moved_m = {}
    for wind in (0, 1):
        flight = Flight(0, kind="plain", rig=RIG, wind=wind)
        moments = [flight.moment(index) for index in (0, 6, 12)]
        truths = [moment.references[moment.target_id] for moment in moments]
        ends = [in_scene(m, [t.root_m, t.axis_m[-1]]) for m, t in zip(moments, truths, strict=True)]
        moved_m[wind] = np.linalg.norm(np.ptp(ends, axis=0), axis=1)
    assert moved_m[0].max() < 1e-5 and 0.001 < moved_m[1][0] < moved_m[1][1] < 0.2


def test_bark_stays_on_the_wood_as_the_camera_moves():
    flight = Flight(3, kind="backdrop", rig=RIG, wind=0)
    first, second = flight.moment(110), flight.moment(135)
    y, x = np.nonzero(cv2.erode((second.shot.instances > 0).view(np.uint8), np.ones((7, 7))))
    points_m = RIG.unproject(np.c_[x, y], RIG.depth_m(second.shot.disparity_px[y, x]))
    column, row = np.rint(RIG.project(first.pose.points(in_scene(second, points_m)))).astype(int).T
    assert np.corrcoef(first.shot.left[row, column, 1], second.shot.left[y, x, 1])[0, 1] > 0.9
