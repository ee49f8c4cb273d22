"""The tracker on one simulated tree under a nodding camera, where every frame's truth is exact."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import toolkit
from toolkit.camera.alignment import PairError
from toolkit.camera.rig import StereoRig
from toolkit.datasets.simulator.shot import simulate
from toolkit.positioning.trace.centre_line import centre_lines
from toolkit.positioning.trace.samples import GreyedPair
from toolkit.positioning.tracking.motion import Odometer

RIG = StereoRig((960, 600), 1400, 1400, 479.5, 299.5, 0.063)
FPS = 30


@pytest.fixture(scope="module")
def shot():
    return simulate(1, distance_m=1.5, kind="indoor", rig=RIG)


class Nodding:
    """A turn about the baseline moves both views alike. It is its own segmentor, and counts the calls."""

    def __init__(self, shot, **options):
        self.shot, self.calls, self.shown = shot, 0, lambda outlines: outlines
        self.locator = toolkit.Locator(RIG, seg=self, **options)
        self.tracker, self.rng = toolkit.Tracker(self.locator), np.random.default_rng(0)

    def views(self, frame):
        self.turn = cv2.Rodrigues(np.array([0.02 * np.sin(frame / 3), 0, 0]))[0]
        self.warp = RIG.matrix() @ self.turn @ np.linalg.inv(RIG.matrix())
        return [
            cv2.add(
                cv2.warpPerspective(view, self.warp, RIG.size_wh, flags=cv2.INTER_CUBIC, borderMode=1),
                self.rng.integers(0, 6, view.shape, np.uint8),
            )
            for view in (self.shot.left, self.shot.right)
        ]

    def __call__(self, image):
        self.calls += 1
        return self.shown(
            [
                outline.mapped(lambda ring: cv2.perspectiveTransform(ring[None] - 0.5, self.warp)[0] + 0.5)
                for outline in self.shot.outlines["left"]
            ]
        )

    def step(self, frame):
        return self.tracker(*self.views(frame), frame / FPS)


def measured(branches):
    return {branch.id: branch for branch in branches if branch.ok}


def test_cuts_keep_their_ids_and_move_with_the_camera_without_lag(shot):
    camera = Nodding(shot)
    first = {number: branch.cut for number, branch in measured(camera.step(0)).items() if branch.cut}
    assert first
    for frame in range(1, 25):
        now = measured(camera.step(frame))
        for number, cut in first.items():  # the camera moves them by up to 10 mm a frame
            assert np.linalg.norm(now[number].cut.point_m - camera.turn @ cut.point_m) < 0.005
    assert camera.calls <= 3


def test_a_branch_that_goes_is_lost_once_and_gets_its_id_back(shot):
    camera = Nodding(shot)
    before = measured(camera.step(0))
    other = simulate(4, distance_m=2.0, kind="backdrop", rig=RIG)
    camera.shown = lambda outlines: []
    gone = camera.tracker(other.left, other.right, 1 / FPS)
    assert [(b.id, b.status, b.distance_m, b.cut) for b in gone] == [(n, "lost", None, None) for n in before]
    assert camera.tracker(other.left, other.right, 2 / FPS) == []
    camera.shown = lambda outlines: outlines
    assert measured(camera.step(19)).keys() >= before.keys()


def stretches(*shares):
    """Shows only these stretches of the longest branch, each as an outline of its own."""

    def shown(outlines):
        branches = [outline for outline in outlines if outline.label == "branch"]
        outline = max(branches, key=lambda outline: centre_lines(outline, RIG.size_wh)[0].seen_px)
        curve = centre_lines(outline, RIG.size_wh)[0]
        parts = (curve.part(slice(int(a * len(curve)), int(b * len(curve)))) for a, b in shares)
        return [replace(outline, rings=part.rings, holes=()) for part in parts]

    return shown


def test_a_branch_that_is_outlined_in_two_pieces_is_one_branch(shot):
    whole, camera = Nodding(shot), Nodding(shot)
    whole.shown, camera.shown = stretches((0, 0.8)), stretches((0, 0.3), (0.45, 0.8))
    [expected] = whole.step(0)
    for frame in range(2):
        [branch] = camera.step(frame)
        assert (branch.id, len(branch.outline_px)) == (1, 2)
        assert branch.distance_m == pytest.approx(expected.distance_m, abs=0.01)
        ends_m = branch.axis_m[[0, -1]] @ camera.turn
        assert np.abs(np.sort(ends_m, axis=0) - np.sort(expected.axis_m[[0, -1]], axis=0)).max() < 0.02
    assert len(camera.locator(*camera.views(1))) == 2


def test_a_branch_keeps_its_id_when_another_part_of_it_is_outlined(shot):
    camera = Nodding(shot)
    views, camera.shown = camera.views(0), stretches((0, 0.3))
    [first] = camera.tracker(*views, 0.0)
    camera.shown = stretches((0.45, 0.8))
    for time_s in (0.7, 1.4):
        [branch] = camera.tracker(*views, time_s)
        assert branch.ok and branch.id == first.id
    assert np.linalg.norm(branch.axis_m.mean(axis=0) - first.axis_m.mean(axis=0)) > 0.1


def test_a_covered_right_lens_gives_no_distance(shot):
    camera = Nodding(shot)
    assert measured(camera.step(0))
    left, right = camera.views(1)
    with pytest.raises(PairError, match="blank"):
        camera.tracker(left, np.zeros_like(right), 1 / FPS)
    assert {branch.status for branch in camera.tracker.lose_all()} == {"lost"}


def test_what_the_segmentor_keeps_missing_is_dropped(shot):
    camera = Nodding(shot)
    views = camera.views(0)
    assert measured(camera.tracker(*views, 0.0))
    camera.shown = lambda outlines: []
    assert measured(camera.tracker(*views, 1.0))
    assert {branch.status for branch in camera.tracker(*views, 2.0)} == {"lost"}


def test_a_dense_method_keeps_ids_and_searches_every_frame(shot):
    camera = Nodding(shot, method="centroid")
    first, second = measured(camera.step(0)), measured(camera.step(1))
    assert first and first.keys() == second.keys() and camera.calls == 2


def test_the_odometer_finds_the_turn(shot):
    camera, odometer = Nodding(shot), Odometer()
    assert not odometer.step(GreyedPair(*camera.views(0), RIG)).measured
    motion = odometer.step(GreyedPair(*camera.views(2), RIG))
    point_m = np.array([0.1, 0.1, 1.5])
    assert motion.measured and np.linalg.norm(motion.moved(point_m) - camera.turn @ point_m) < 0.001
