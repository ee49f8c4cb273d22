"""Outlines from the joint network: of one image, or of a pair together with its disparity."""

from pathlib import Path

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.base.planes import padded_planes
from toolkit.camera.pair import StereoPair
from toolkit.segmentation.ridge.segmentor import MIN_SCORE, MapSegmentor, outlines_from_maps
from toolkit.stereo.joint import JointMatcher
from toolkit.stereo.joint_layout import INPUTS, SHIPPED_WEIGHTS


class JointSegmentor(MapSegmentor):
    """Finds branches and trunks with a joint model in an ONNX file."""

    def __init__(self, weights: Path = SHIPPED_WEIGHTS, min_score: float = MIN_SCORE) -> None:
        self._own = JointMatcher(weights)
        self.long_side_px, self.min_score = self._own.long_side_px, min_score

    def predict_maps(self, working_rgb: Array) -> Array:
        """The maps depend on the left view alone, so it can stand in for the right one."""
        return self._own.session.run(dict.fromkeys(INPUTS, padded_planes(working_rgb)), ["maps"])[0][0]

    def with_disparity(
        self, matcher: object, pair: StereoPair, range_px: tuple[float, float]
    ) -> tuple[list[Outline], Array] | None:
        """Outlines in the rectified left view and `matcher`'s map, from one pass. None for another model."""
        if not isinstance(matcher, JointMatcher) or matcher.session.digest != self._own.session.digest:
            return None
        found = matcher.predict(pair, range_px)
        height, width = found.confidence.shape
        outlines = outlines_from_maps(found.maps, (width, height), pair.rig.size_wh, self.min_score)
        return outlines, matcher.disparity_map(found, pair, range_px)


def load(weights: Path | None, min_score: float | None) -> JointSegmentor:
    """The segmentor in `weights`; None stands for the shipped model and its threshold."""
    return JointSegmentor(weights or SHIPPED_WEIGHTS, MIN_SCORE if min_score is None else min_score)
