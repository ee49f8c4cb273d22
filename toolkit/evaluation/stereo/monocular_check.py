"""Monocular maps beside a stereo one. No figure here turns the former into a distance."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.images import colour_map
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.evaluation.stereo.maps import tile
from toolkit.stereo.monocular import MonocularModel
from toolkit.stereo.pictures import colour_limits

# One scale for all pairs, on which a branch changes colour as it recedes.
DEPTH_RANGE_M = (0.75, 3.0)


def monocular_row(
    sample: StereoSample,
    truth_px: Array | None,
    maps: Mapping[str, Array],
    models: Mapping[str, MonocularModel],
) -> dict[str, Any]:
    """Pictures of the first matcher and of each model, and what each says of the branch pixels."""

    def on_branches(values: Array | None) -> float | None:
        if values is None or sample.branch_mask is None:
            return None
        known = values[sample.branch_mask & np.isfinite(values)]
        return float(np.median(known)) if known.size else None

    matcher, found_px = next(iter(maps.items()))
    rig = sample.rig
    if rig is None:
        stereo_rgb = colour_map(found_px, *colour_limits(found_px))
    else:
        nearest_px, farthest_px = map(rig.disparity_px, DEPTH_RANGE_M)
        stereo_rgb = colour_map(found_px, farthest_px, nearest_px)
    nearness = {name: model.estimate(sample.left).nearness for name, model in models.items()}
    return {
        "matcher": matcher,
        "calibrated": rig is not None,
        "true_depth_m": on_branches(rig.depth_m(truth_px)) if rig and truth_px is not None else None,
        "stereo_depth_m": on_branches(rig.depth_m(found_px)) if rig else None,
        "relative_nearness": {name: on_branches(values) for name, values in nearness.items()},
        "pictures": [
            tile(picture)
            for picture in (sample.left, stereo_rgb, *(colour_map(v, 0, 1) for v in nearness.values()))
        ],
    }
