"""Simulated pictures with their truth: `simulate` for one shot, `simulate_crops` for training."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from toolkit.annotations.outline import BRANCH, Outline
from toolkit.base import defaults
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig, zed_mini
from toolkit.datasets.records import VIEWS, Reference
from toolkit.datasets.simulator import truth
from toolkit.datasets.simulator.kinds import KIND_SHARES, KINDS
from toolkit.datasets.simulator.pose import Pose
from toolkit.datasets.simulator.raster import Pinhole
from toolkit.datasets.simulator.render import cast_sunlight, render
from toolkit.datasets.simulator.scene import Scene, Stage
from toolkit.datasets.simulator.sensor import choose_sensor, develop

DISTANCE_RANGE_M = (0.6, 2.7)
# Between the reach and the nearest wood that stands beyond it.
LABEL_REACH_M = defaults.REACH_M + 0.1
_MAX_PIXELS = 4096 * 2304
# The centre line that a branch must show to get a label, as an angle: 28 px at 1080p.
_LEAST_RAD, _LEAST_IN_WINDOW_PX = 0.02, 6.0
_PREVIEW_WIDTH = 48

Seed = int | Sequence[int]
Window = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Shot:
    """A rectified pair, or its left view alone, with exact truth. Maps are (H, W), of the left view.

    rig: the stated calibration of these pixels. It knows nothing of the two offsets.
    disparity_px: float32, as `rig` gives it for the true depth at each pixel's centre.
    occlusion: uint8, 255 where the right view does not show the pixel; None without that view.
    instances: uint16, 1 + the index into outlines["left"], or 0.
    unlabelled_wood: bool, wood that is beyond reach, buried in needles or shows too little for an outline.
    outlines: for each view, branches and trunks. They pass under sparse needles, but not leaves or wood.
    limb_ids: for each view, a number for each outline that is the same for one limb in both.
    references: one for each left branch outline, in order.
    row_offset_px: y_right - y_left. disparity_offset_px: what the pictures add to disparity_px.
    """

    left: Array
    right: Array | None
    rig: StereoRig
    disparity_px: Array
    occlusion: Array | None
    instances: Array
    unlabelled_wood: Array
    outlines: dict[str, list[Outline]]
    limb_ids: dict[str, list[int]]
    references: list[Reference]
    kind: str
    distance_m: float
    row_offset_px: float
    disparity_offset_px: float

    @property
    def branch_outlines(self) -> list[Outline]:
        """The left outlines that `references` describe."""
        return [outline for outline in self.outlines["left"] if outline.label == BRANCH]


def check_request(distance_m: float | None, kind: str | None, rig: StereoRig | None) -> None:
    """Refuses a scene that cannot be made."""
    low_m, high_m = DISTANCE_RANGE_M
    if distance_m is not None and not low_m <= distance_m <= high_m:
        raise ToolkitError(f"Scenes are simulated at {low_m} to {high_m} m, not {distance_m}: give metres.")
    if kind is not None and kind not in KINDS:
        raise ToolkitError(f"There is no scene kind {kind!r}: choose from {', '.join(KINDS)}.")
    if rig is None:
        return
    width, height = rig.size_wh
    if width * height > _MAX_PIXELS or min(width, height) < 32:
        raise ToolkitError(
            f"The simulator draws 32x32 to 4096x2304 px, not {width}x{height}: use another size."
        )
    if not all(0.1 <= half <= 1.6 for half in _half_view(rig)):
        raise ToolkitError(
            "The simulator fills a field of view of 12 to 115 degrees each way, and this calibration's "
            "is outside that: check its focal length and image size."
        )


def _half_view(rig: StereoRig) -> tuple[float, float]:
    return rig.size_wh[0] / 2 / rig.fx_px, rig.size_wh[1] / 2 / rig.fy_px


class Take:
    """One scene, lit and metered, from which any window can be shot. Arguments are `simulate`'s."""

    def __init__(
        self,
        seed: Seed,
        *,
        distance_m: float | None = None,
        kind: str | None = None,
        rig: StereoRig | None = None,
        hard: bool = False,
    ) -> None:
        check_request(distance_m, kind, rig)
        if np.min(seed) < 0:
            raise ToolkitError(f"A seed cannot be negative, as {seed} is.")
        choices, scenery, self.rng = np.random.default_rng(seed).spawn(3)
        drawn_m, drawn_kind = choices.uniform(0.8, 2.3), choices.choice(list(KINDS), p=KIND_SHARES)
        self.distance_m, self.kind = float(distance_m or drawn_m), str(kind or drawn_kind)
        self.row_offset_px = float(choices.uniform(-1, 1) * (1.5 if hard else 0.4))
        given = (rig or zed_mini()).as_rectified()
        self.rig = StereoRig(
            given.size_wh,
            given.fx_px,
            given.fy_px,
            given.cx_px,
            given.cy_px,
            given.baseline_m,
            given.doffs_px,
        )
        for _ in range(20):
            stage = Stage(scenery, self.distance_m, _half_view(self.rig), hard)
            KINDS[self.kind](stage)
            self.scene: Scene = stage.finish()
            self._wood_px = self._branch_pixels()
            if len(self._wood_px) >= 8:
                break
        self._sunlight = cast_sunlight(self.scene, self.distance_m)
        full, shrink = _pinhole(self.rig), _PREVIEW_WIDTH / self.rig.size_wh[0]
        small = Pinhole(_PREVIEW_WIDTH, round(full.height * shrink), *(value * shrink for value in full[2:6]))
        preview = render(self.scene, self._sunlight, small).radiance
        self._sensor = choose_sensor(choices, preview, self.rig.fx_px, hard)
        self._noise_seed = int(choices.integers(2**62))

    def later(self, scene: Scene, pose: Pose, motion_px: Array, frame: int) -> "Take":
        """This take once its scene has become `scene`, from a camera at `pose` that streaks each point."""
        take = copy(self)
        take.scene, take._sunlight = pose.scene(scene), pose.sunlight(cast_sunlight(scene, self.distance_m))
        take._sensor, take._noise_seed = replace(self._sensor, motion_px=motion_px), self._noise_seed + frame
        return take

    def _branch_pixels(self) -> Array:
        """(n, 2) points along the branches within reach that fall in the frame."""
        axes_m = [limb.axis_m[3:] for limb in self.scene.limbs if limb.label == BRANCH]
        points_m = np.concatenate([np.empty((0, 3)), *axes_m])
        pixels = self.rig.project(points_m[points_m[:, 2] < defaults.REACH_M])
        return pixels[((pixels >= 0) & (pixels < self.rig.size_wh)).all(axis=1)]

    def random_window(self, size_wh: tuple[int, int], on_wood: bool) -> Window:
        """A window in the frame; if `on_wood`, with a point of a branch in its middle half."""
        room = np.subtract(self.rig.size_wh, size_wh).clip(0)
        corner = self.rng.random(2) * room
        if on_wood and len(self._wood_px):
            corner = self.rng.choice(self._wood_px) - self.rng.uniform(0.25, 0.75, 2) * size_wh
        left, top = corner.clip(0, room).astype(int).tolist()
        return left, top, *size_wh

    def shoot(
        self,
        window: Window | None = None,
        views: Sequence[str] = VIEWS,
        row_offset_px: float | None = None,
        disparity_offset_px: float = 0.0,
        reach_m: float = LABEL_REACH_M,
    ) -> Shot:
        if tuple(views) not in (VIEWS, VIEWS[:1]):
            raise ToolkitError(f"views must be ('left',) or ('left', 'right'), not {views!r}.")
        row_offset_px = self.row_offset_px if row_offset_px is None else row_offset_px
        if not isfinite(row_offset_px + disparity_offset_px):
            raise ToolkitError("The row and disparity offsets must be finite numbers of pixels.")
        rig = self.rig if window is None else _cropped(self.rig, window)
        left = _pinhole(rig)
        right = left._replace(
            cx_px=rig.cx_px + rig.doffs_px - disparity_offset_px,
            cy_px=rig.cy_px + row_offset_px,
            x_m=rig.baseline_m,
        )
        least_px = _LEAST_RAD * rig.fx_px if window is None else _LEAST_IN_WINDOW_PX
        noise = np.random.default_rng([self._noise_seed, *(window or ())])
        renderings, pictures, owners, sightings = [], [], [], {}
        for side, (view, camera) in enumerate(zip(views, (left, right), strict=False)):
            rendering = render(self.scene, self._sunlight, camera)
            renderings.append(rendering)
            pictures.append(develop(self._sensor, noise, rendering.radiance, camera, side))
            owners.append(truth.visible_owners(rendering, rig.fx_px))
            sightings[view] = truth.sight_limbs(self.scene, owners[side], camera, reach_m, least_px)

        nearness = renderings[0].nearness
        numbers = np.zeros(len(self.scene.limbs) + 1, np.uint16)
        numbers[[seen.index for seen in sightings["left"]]] = np.arange(1, len(sightings["left"]) + 1)
        instances, stereo = numbers[owners[0]], len(views) == 2
        branches = [seen for seen in sightings["left"] if seen.outline.label == BRANCH]
        return Shot(
            left=pictures[0],
            right=pictures[1] if stereo else None,
            rig=rig,
            disparity_px=nearness * (rig.fx_px * rig.baseline_m) - rig.doffs_px,
            occlusion=truth.occlusion(nearness, renderings[1].nearness, left, right) if stereo else None,
            instances=instances,
            unlabelled_wood=(renderings[0].owners >= 0) & (instances == 0),
            outlines={view: [seen.outline for seen in found] for view, found in sightings.items()},
            limb_ids={view: [seen.index for seen in found] for view, found in sightings.items()},
            references=[truth.reference(self.scene, seen, owners[0], left) for seen in branches],
            kind=self.kind,
            distance_m=self.distance_m,
            row_offset_px=row_offset_px,
            disparity_offset_px=disparity_offset_px,
        )


def _pinhole(rig: StereoRig) -> Pinhole:
    return Pinhole(*rig.size_wh, rig.fx_px, rig.fy_px, rig.cx_px, rig.cy_px)


def _cropped(rig: StereoRig, window: Window) -> StereoRig:
    left, top, width, height = window
    if min(left, top) < 0 or min(width, height) < 1 or (np.add(window[:2], window[2:]) > rig.size_wh).any():
        raise ToolkitError(
            f"The window {window} (left, top, width, height) is not inside the frame of {rig.size_wh} px."
        )
    return replace(rig, size_wh=(width, height), cx_px=rig.cx_px - left, cy_px=rig.cy_px - top)


def simulate(
    seed: Seed,
    *,
    distance_m: float | None = None,
    kind: str | None = None,
    rig: StereoRig | None = None,
    window: Window | None = None,
    views: Sequence[str] = VIEWS,
    hard: bool = False,
    row_offset_px: float | None = None,
    disparity_offset_px: float = 0.0,
    reach_m: float = LABEL_REACH_M,
) -> Shot:
    """One shot. The same arguments give the same pixels; what is None is drawn from the seed.

    distance_m: the depth of the tree or sticks. kind: one of KINDS. rig: a 1080p ZED Mini by default.
    window: left, top, width and height of the part of both views to draw.
    hard: more wood and foliage, plainer bark, a worse camera and up to 1.5 px of row offset.
    reach_m: wood up to this depth gets an outline.
    """
    take = Take(seed, distance_m=distance_m, kind=kind, rig=rig, hard=hard)
    return take.shoot(window, views, row_offset_px, disparity_offset_px, reach_m)


def simulate_crops(
    seed: Seed,
    count: int,
    size_wh: tuple[int, int],
    *,
    on_wood: float = 0.8,
    kind: str | None = None,
    rig: StereoRig | None = None,
    views: Sequence[str] = VIEWS[:1],
    hard: bool = False,
    reach_m: float = LABEL_REACH_M,
) -> Iterator[Shot]:
    """`count` training crops of one scene, which is built once. The share `on_wood` is about a branch."""
    take = Take(seed, kind=kind, rig=rig, hard=hard)
    for _ in range(count):
        yield take.shoot(take.random_window(size_wh, take.rng.random() < on_wood), views, reach_m=reach_m)
