"""Simulated flights: a drone closes in on a branch, shaking, while wind sways the tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from toolkit.annotations.outline import BRANCH, TRUNK
from toolkit.base import defaults
from toolkit.base.arrays import Array
from toolkit.camera.rig import StereoRig
from toolkit.datasets.records import Reference
from toolkit.datasets.simulator.pose import Pose
from toolkit.datasets.simulator.scene import Scene
from toolkit.datasets.simulator.shot import Seed, Shot, Take
from toolkit.datasets.simulator.truth import root_arc_m
from toolkit.datasets.simulator.wind import Waves, Wind

FPS = 30.0
FAR_M, NEAR_M = 2.5, 0.5
APPROACH_FRAMES = 150

_STREAM = 11  # keeps these scenes apart from the single shots of the same seed
_STAGED_AT_M = 1.5
_CLEARANCE_M = 0.15
_ATTEMPTS = 12
# Shake at a strength of 1, as the root mean square along or about each axis, and its band in hertz.
_DRIFT = (0.010, (0.2, 1.0))
_SWING = (np.radians(0.6), (0.3, 1.8))
_TREMOR = (np.radians(0.07), (4.0, 11.0))
_EXPOSURE_S = (0.004, 0.012)


@dataclass(frozen=True, eq=False)
class Moment:
    """One frame of a flight. The truth in `shot` is in that frame's left camera.

    pose: that camera in the scene. blur_px: the x and y of the streak that the exposure leaves.
    target_id: the branch that the flight closes in on; `shot.distance_m` is the depth of its base.
    """

    index: int
    shot: Shot
    pose: Pose
    blur_px: Array
    target_id: int

    @property
    def time_s(self) -> float:
        return self.index / FPS

    @property
    def views(self) -> tuple[Array, Array]:
        assert self.shot.right is not None
        return self.shot.left, self.shot.right

    @property
    def branch_ids(self) -> list[int]:
        """For each of the shot's references and branch outlines, a number that the branch keeps."""
        labelled = zip(self.shot.limb_ids["left"], self.shot.outlines["left"], strict=True)
        return [number for number, outline in labelled if outline.label == BRANCH]

    @property
    def references(self) -> dict[int, Reference]:
        """The truth about each branch in view, by its number."""
        return dict(zip(self.branch_ids, self.shot.references, strict=True))


class Flight:
    """An approach of APPROACH_FRAMES, after which the drone backs off and approaches again, without end.

    kind, rig, hard: as for `simulate`. shake, wind: strengths; 0 is none, and None is drawn from the seed.
    """

    def __init__(
        self,
        seed: Seed,
        *,
        kind: str | None = None,
        rig: StereoRig | None = None,
        hard: bool = False,
        shake: float | None = None,
        wind: float | None = None,
    ) -> None:
        for attempt in range(_ATTEMPTS):
            scene_seed = (*np.atleast_1d(seed).tolist(), _STREAM, attempt)
            self._take = Take(scene_seed, distance_m=_STAGED_AT_M, kind=kind, rig=rig, hard=hard)
            merit, self._target_id, self._target_m = _target(self._take.scene)
            if merit >= 1:
                break
        self.rig, self.kind, rng = self._take.rig, self._take.kind, self._take.rng
        patches = self._take.scene.patches
        patches["coarse"] = patches["casts_shadow"] == 0  # sky, ground, walls and far trees
        drawn_shake, drawn_wind = rng.uniform(0.6, 1.4, 2) * (1.5 if hard else 1)
        shake, wind = drawn_shake if shake is None else shake, drawn_wind if wind is None else wind
        self._drift, self._swing, self._tremor = (
            Waves.draw(rng, np.full(3, rms * shake), band_hz) for rms, band_hz in (_DRIFT, _SWING, _TREMOR)
        )
        self._exposure_s = rng.uniform(*_EXPOSURE_S)
        self._aside_m = rng.uniform(-1, 1, 3) * (0.3, 0.15, 0)
        self._wind = Wind(rng, self._take.scene, wind, defaults.REACH_M + _STAGED_AT_M - NEAR_M)

    def pose(self, time_s: float) -> Pose:
        """The camera at a time: it starts to one side, and ends with the target between its lenses."""
        left = (1 + np.cos(np.pi * time_s * FPS / (APPROACH_FRAMES - 1))) / 2
        back_m = np.array([self.rig.baseline_m / 2, 0, NEAR_M + left * (FAR_M - NEAR_M)])
        position_m = self._target_m - back_m + self._aside_m * left**2 + self._drift.at(time_s)
        return Pose(position_m, cv2.Rodrigues(self._swing.at(time_s) + self._tremor.at(time_s))[0])

    def moment(self, index: int) -> Moment:
        """Any frame, the same whichever were drawn before it."""
        time_s = index / FPS
        pose, half_s = self.pose(time_s), self._exposure_s / 2
        opened, closed = (self.pose(time_s + step).points(self._target_m) for step in (-half_s, half_s))
        blur_px = self.rig.project(closed) - self.rig.project(opened)
        shot = self._take.later(self._wind.at(time_s), pose, blur_px, index).shoot()
        distance_m = float(pose.points(self._target_m)[2])
        return Moment(index, replace(shot, distance_m=distance_m), pose, blur_px, self._target_id)


def fly(
    seed: Seed,
    frames: int = APPROACH_FRAMES,
    *,
    first: int = 0,
    kind: str | None = None,
    rig: StereoRig | None = None,
    hard: bool = False,
) -> Iterator[Moment]:
    """`frames` consecutive frames of a flight, from frame `first`. The same arguments, the same pixels."""
    return map(Flight(seed, kind=kind, rig=rig, hard=hard).moment, range(first, first + frames))


def _target(scene: Scene) -> tuple[float, int, Array]:
    """The best branch to fly at, and its base. A merit of 1 means a trunk's branch with a clear way to it."""
    wood = scene.cones[scene.cones["owner"] >= 0]["start"]
    choices = []
    for index, limb in enumerate(scene.limbs):
        if limb.label != BRANCH or limb.axis_m[0, 2] > _STAGED_AT_M + 0.4:
            continue
        base_m, heading, _ = (values[0] for values in limb.at(np.array([root_arc_m(limb) + 0.02])))
        ahead = wood[wood[:, 2] < base_m[2] - 0.2]
        room = np.hypot(*(ahead - base_m)[:, :2].T).min(initial=_CLEARANCE_M) / _CLEARANCE_M
        cuttable = limb.parent is not None and limb.parent.label == TRUNK and -0.5 < heading[2] < 0.15
        off_axis = np.hypot(*base_m[:2])
        choices.append((room * (1 if cuttable and off_axis < 0.8 else 0.5), -off_axis, index, base_m))
    merit, _, index, base_m = max(choices, default=(0.0, 0.0, -1, np.array([0, 0, _STAGED_AT_M])))
    return merit, index, base_m
