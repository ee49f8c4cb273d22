"""True disparity of branch pixels, for pairs whose truth is each branch's axis and radius."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.rig import StereoRig
from toolkit.datasets.records import Reference
from toolkit.datasets.stereo.sample import StereoSample

_SPHERES_PER_RADIUS = 3
_MAX_SPHERES = 5000


def tube_disparity(sample: StereoSample) -> Array | None:
    """(H, W) px where a branch outline and a known tube agree, else NaN. It knows of no needle in front."""
    tubes = [r for r in sample.references if r and r.axis_m and len(r.radius_m or ()) == len(r.axis_m)]
    if not tubes or sample.rig is None or sample.branch_mask is None:
        return None
    depth_m = np.full(sample.branch_mask.shape, np.nan, np.float32)
    for tube in tubes:
        for sphere in _spheres(tube):
            if sphere[2] > 2 * sphere[3] > 0:
                _draw(depth_m, sample.rig, sphere[:3], sphere[3])
    return sample.rig.disparity_px(np.where(sample.branch_mask, depth_m, np.nan)).astype(np.float32)


def _spheres(tube: Reference) -> Array:
    """(n, 4) centres and radii, close enough together to pass for the tube."""
    knots = np.column_stack([np.array(tube.axis_m), np.array(tube.radius_m)])
    along_m = np.r_[0, np.linalg.norm(np.diff(knots[:, :3], axis=0), axis=1).cumsum()]
    count = min(_SPHERES_PER_RADIUS * along_m[-1] / max(np.median(knots[:, 3]), 1e-4), _MAX_SPHERES)
    places_m = np.linspace(0, along_m[-1], int(count) + 2)
    return np.column_stack([np.interp(places_m, along_m, column) for column in knots.T])


def _draw(depth_m: Array, rig: StereoRig, centre_m: Array, radius_m: float) -> None:
    middle_px, reach_px = rig.project(centre_m), 2 * rig.fx_px * radius_m / centre_m[2]
    corners = np.clip([middle_px - reach_px, middle_px + reach_px + 1], 0, rig.size_wh).astype(int)
    (left, top), (right, bottom) = corners
    x = (np.arange(left, right) - rig.cx_px) / rig.fx_px
    y = (np.arange(top, bottom)[:, None] - rig.cy_px) / rig.fy_px
    square, along = x**2 + y**2 + 1, x * centre_m[0] + y * centre_m[1] + centre_m[2]
    room = along**2 - square * (centre_m @ centre_m - radius_m**2)
    window = depth_m[top:bottom, left:right]
    window[:] = np.fmin(window, (along - np.sqrt(np.where(room >= 0, room, np.nan))) / square)
