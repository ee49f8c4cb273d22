"""Branch distances from a dense disparity map, refused where the images do not bear the map out."""

import math

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.camera.pair import StereoPair
from toolkit.positioning.branch import Branch, Status
from toolkit.positioning.evidence import Stretches, Witness
from toolkit.positioning.fusion import Samples, fuse
from toolkit.positioning.settings import FusionSettings

_MIN_SAMPLES = 3
_MIN_KNOWN_SHARE = 0.25
_MIN_TEXTURE = 0.25
_MIN_CORRELATION = 0.4
_MIN_LEAD = 0.1
_CLEAR_CORRELATION = 0.6  # the best of several hundred wrong disparities seldom reaches this
_MIN_CONFIRMED_SHARE = 0.5
_MAX_STRAY_PX = 0.5
_MAX_BIAS_PX = 0.75
_MIN_DISPARITY_PX = 1.0  # less than this cannot be told from infinity


class DenseMap:
    """One pair's disparity map, (H, W) with NaN for unknown, for any number of outlines and settings.

    `limit_px` is the end of the matcher's own range, where it has one that may fall short of `range_px`.
    """

    def __init__(
        self,
        pair: StereoPair,
        disparity_px: Array,
        range_px: tuple[float, float],
        limit_px: float | None = None,
    ) -> None:
        self.disparity_px = disparity_px
        self._rig = pair.rig
        self._high_px = min(range_px[1], limit_px or math.inf)
        self._witness = Witness(pair, range_px)

    def samples(self, outline: Outline, settings: FusionSettings) -> Samples:
        return fuse(self.disparity_px, outline, self._rig, settings)

    def measure(self, outline: Outline, settings: FusionSettings) -> Branch:
        """The branch inside an outline that is given in rectified pixels."""
        samples = self.samples(outline, settings)
        stretches = self._witness.examine(outline, self.disparity_px)
        if stretches is None or len(samples.kept) < _MIN_SAMPLES:
            return Branch(Status.TOO_SMALL)
        status = self._judge(samples, stretches, filtered=math.isfinite(settings.mad_k))
        return Branch(status, samples.distance_m if status == Status.OK else None)

    def _judge(self, samples: Samples, stretches: Stretches, filtered: bool) -> Status:
        confirmed = (stretches.at_map >= _MIN_CORRELATION) & (
            stretches.at_map >= stretches.at_rival + _MIN_LEAD
        )
        if stretches.share(confirmed) < _MIN_CONFIRMED_SHARE:
            return self._why_unconfirmed(stretches)
        distance_m = samples.distance_m
        known = np.isfinite(samples.depth_m)
        if distance_m is None or known.sum() < _MIN_SAMPLES or known.mean() < _MIN_KNOWN_SHARE:
            return Status.NO_DISPARITY
        found_px, confirmed_px = self._rig.disparity_px(distance_m), stretches.map_px[confirmed]
        if found_px + self._rig.doffs_px < _MIN_DISPARITY_PX:
            return Status.OUT_OF_RANGE
        # A network can be a pixel or two off all along a branch, which still counts as a match above.
        if abs(np.median((stretches.peak_px - stretches.map_px)[confirmed])) > _MAX_BIAS_PX:
            beyond = np.median(stretches.peak_px[confirmed]) > self._high_px - 1
            return Status.OUT_OF_RANGE if beyond else Status.AMBIGUOUS
        # The ablation without MAD exists to show how far outliers pull the mean.
        stray_px = max(confirmed_px.min() - found_px, found_px - confirmed_px.max())
        return Status.AMBIGUOUS if filtered and stray_px > _MAX_STRAY_PX else Status.OK

    def _why_unconfirmed(self, stretches: Stretches) -> Status:
        high_px = self._high_px
        rivalled = stretches.at_rival >= _CLEAR_CORRELATION
        unmapped = np.isnan(stretches.map_px)
        at_limit = ~unmapped & (stretches.peak_px > high_px)
        causes = {
            Status.NO_TEXTURE: stretches.texture < _MIN_TEXTURE,
            Status.OUT_OF_RANGE: np.where(rivalled, stretches.rival_px > high_px, at_limit),
            Status.HIDDEN: ~rivalled & (stretches.column_px < high_px / 2),
            Status.NO_DISPARITY: unmapped,
            Status.AMBIGUOUS: rivalled,
        }
        return next(
            (cause for cause, where in causes.items() if stretches.share(where) > 0.5), Status.NO_MATCH
        )
