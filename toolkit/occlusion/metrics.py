"""Depth errors (Eigen et al. 2014) on the whole image and on the skeleton, and how much wood is found."""

from dataclasses import dataclass, field

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.rgbd import CUT_OFF_M

BACKGROUND_M = 0.99 * CUT_OFF_M  # a prediction from here on counts as no wood
ERRORS = ("mse_m2", "rmse_m", "log_rmse", "abs_rel", "sq_rel_m")
REGIONS = ("whole", "skeleton", "true_wood")
_NEAR_ENOUGH = 0.1  # of the true depth


@dataclass(frozen=True)
class WoodErrors:
    """Sums over pixels, which add up over frames.

    sums: for each region its pixels, and the squared, squared log, relative and squared relative errors.
    counts: the hidden and the visible wood, how much of each is found, and the hidden found at its depth.
    """

    sums: Array = field(default_factory=lambda: np.zeros((len(REGIONS), 5)))
    counts: Array = field(default_factory=lambda: np.zeros(5))

    def __add__(self, other: "WoodErrors") -> "WoodErrors":
        return WoodErrors(self.sums + other.sums, self.counts + other.counts)

    def region(self, name: str) -> dict[str, float]:
        """The `ERRORS`, NaN where the region is empty."""
        pixels, *sums = self.sums[REGIONS.index(name)]
        squared, logs, relative, squared_relative = (_share(total, pixels) for total in sums)
        return dict(zip(ERRORS, (squared, squared**0.5, logs**0.5, relative, squared_relative), strict=True))

    def shares(self) -> dict[str, float]:
        hidden, visible, hidden_found, visible_found, hidden_placed = self.counts
        whole, skeleton, _ = self.sums[:, 0]
        found = hidden_found + visible_found
        return {
            "hidden_recall": _share(hidden_found, hidden),
            "hidden_recall_at_depth": _share(hidden_placed, hidden),
            "visible_recall": _share(visible_found, visible),
            "precision": _share(found, skeleton - (hidden + visible - found)),
            "iou": _share(found, skeleton),
            "skeleton_share": _share(skeleton, whole),
        }


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def wood_errors(predicted_m: Array, true_m: Array, hidden: Array) -> WoodErrors:
    """Maps (H, W). NaN stands for no wood, which is scored as the cut-off.

    The skeleton is the union of the predicted and the true wood.
    """
    predicted_m, true_m = (np.fmin(values, CUT_OFF_M).clip(0.01).ravel() for values in (predicted_m, true_m))
    found, wood, hidden = predicted_m < BACKGROUND_M, true_m < CUT_OFF_M, hidden.ravel()
    error_m = predicted_m - true_m
    relative = np.abs(error_m) / true_m
    terms = [
        np.ones_like(error_m),
        error_m**2,
        np.log(predicted_m / true_m) ** 2,
        relative,
        relative**2 * true_m,
    ]
    regions = np.stack([np.ones_like(wood), found | wood, wood], dtype=np.float32)
    hidden, visible = wood & hidden, wood & ~hidden
    counted = (hidden, visible, hidden & found, visible & found, hidden & found & (relative < _NEAR_ENOUGH))
    sums = (regions @ np.stack(terms, dtype=np.float32).T).astype(float)
    return WoodErrors(sums, np.array([np.count_nonzero(mask) for mask in counted], float))
