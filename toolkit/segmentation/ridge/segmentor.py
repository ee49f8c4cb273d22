"""The ridge segmentor: shrink, run the network, follow centre lines, outline them."""

from pathlib import Path

import cv2
import numpy as np

from toolkit.annotations.outline import BRANCH, TRUNK, Outline
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.onnx import open_session, read_metadata
from toolkit.base.planes import padded_planes, working_size_wh
from toolkit.segmentation.ridge.edges import tube_rings
from toolkit.segmentation.ridge.layout import CHANNELS, LONG_SIDE_KEY
from toolkit.segmentation.ridge.linking import find_tubes

SHIPPED_WEIGHTS = Path(__file__).with_name("ridge.onnx")
MIN_SCORE = 0.5
MAX_OUTLINES = 100


class MapSegmentor:
    """Finds branches and trunks with any network that gives the maps of `layout`."""

    long_side_px: int
    min_score: float

    def __call__(self, image_rgb: Array, /) -> list[Outline]:
        """Outlines in the pixels of the (H, W, 3) uint8 image, best first."""
        if (
            image_rgb.ndim != 3
            or image_rgb.shape[2] != 3
            or image_rgb.dtype != np.uint8
            or not image_rgb.size
        ):
            raise ToolkitError(
                f"An image must be (H, W, 3) RGB uint8, not {image_rgb.shape} {image_rgb.dtype}: convert it."
            )
        size_wh = image_rgb.shape[1], image_rgb.shape[0]
        working_wh = working_size_wh(size_wh, self.long_side_px)
        maps = self.predict_maps(cv2.resize(image_rgb, working_wh, interpolation=cv2.INTER_AREA))
        return outlines_from_maps(maps, working_wh, size_wh, self.min_score)

    def predict_maps(self, working_rgb: Array) -> Array:
        """The network's output (CHANNELS, rows, columns) for an image that is at working size."""
        raise NotImplementedError


class RidgeSegmentor(MapSegmentor):
    """Finds branches and trunks with a ridge model in an ONNX file."""

    def __init__(self, weights: Path = SHIPPED_WEIGHTS, min_score: float = MIN_SCORE) -> None:
        wrong = f"{weights} is not a ridge model: give the best.onnx of a `bt train seg --model ridge` run."
        long_side = read_metadata(weights).get(LONG_SIDE_KEY, "")
        if not long_side.isdecimal():
            raise ToolkitError(wrong)
        self._session = open_session(weights, quiet=weights.parent == SHIPPED_WEIGHTS.parent)
        if self._session.outputs[0].shape[1:2] != (CHANNELS,):
            raise ToolkitError(wrong)
        self.long_side_px = int(long_side)
        self.min_score = min_score

    def predict_maps(self, working_rgb: Array) -> Array:
        return self._session.run({"image_rgb": padded_planes(working_rgb)})[0][0]


def outlines_from_maps(
    maps: Array, working_wh: tuple[int, int], size_wh: tuple[int, int], min_score: float
) -> list[Outline]:
    """Group the network's output into instances, in the pixels of an image of `size_wh`."""
    scale = np.divide(size_wh, working_wh)
    tubes = find_tubes(maps, working_wh, min_score)
    outlines = []
    for tube in sorted(tubes, key=lambda tube: -tube.score)[:MAX_OUTLINES]:
        rings = tuple(np.clip(ring * scale, 0, size_wh) for ring in tube_rings(maps, tube, working_wh))
        if rings:
            label = TRUNK if tube.is_trunk else BRANCH
            outlines.append(Outline(rings, label, score=tube.score, model_labelled=True))
    return outlines


def load(weights: Path | None, min_score: float | None) -> RidgeSegmentor:
    """The segmentor in `weights`; None stands for the shipped model and its threshold."""
    return RidgeSegmentor(weights or SHIPPED_WEIGHTS, MIN_SCORE if min_score is None else min_score)
