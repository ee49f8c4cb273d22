"""What every source of training data gives: views, and whatever can supervise them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.datasets.stereo.sample import StereoSample

NO_CLASS = 255
BRANCH_CLASS = 1


@dataclass(frozen=True, eq=False)
class Example:
    """Rectified views, (H, W, 3) RGB uint8, and (H, W) maps of the left one.

    disparity_px: float32 labels, NaN where unknown. confidence: float32, their weight from 0 to 1.
    classes: as a `StereoSample`'s, or NO_CLASS.
    outer: a triplet's third view, one baseline to the left of `left`.
    """

    name: str
    left: Array
    right: Array
    disparity_px: Array | None = None
    classes: Array | None = None
    confidence: Array | None = None
    outer: Array | None = None

    @classmethod
    def of(cls, sample: StereoSample) -> Example:
        return cls(sample.name, sample.left, sample.right, sample.disparity_px, sample.classes)

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.left.shape[1], self.left.shape[0]

    @property
    def layers(self) -> dict[str, Array]:
        """The views and maps that it has."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def changed(self, change: Callable[[str, Array], Array], stretch: float = 1.0) -> Example:
        """With every layer changed alike. `stretch` is what that does to widths, and so to disparity."""
        layers: dict[str, Any] = {name: change(name, layer) for name, layer in self.layers.items()}
        if self.disparity_px is not None:
            layers["disparity_px"] = layers["disparity_px"] * np.float32(stretch)
        return replace(self, **layers)

    def within(self, limit_px: float) -> Example:
        """Without the labels that are not above 0 and below this."""
        if (label_px := self.disparity_px) is None:
            return self
        return replace(self, disparity_px=np.where((label_px > 0) & (label_px < limit_px), label_px, np.nan))

    def shrunk(self, long_side_px: int | None) -> Example:
        """No larger than this. Maps are sampled, since a mean of two surfaces lies on neither."""
        scale = (long_side_px or np.inf) / max(self.size_wh)
        if scale >= 1:
            return self
        size_wh = [max(1, round(side * scale)) for side in self.size_wh]

        def resize(_: str, layer: Array) -> Array:
            how = cv2.INTER_AREA if layer.ndim == 3 else cv2.INTER_NEAREST_EXACT
            return cv2.resize(layer, size_wh, interpolation=how)

        return self.changed(resize, size_wh[0] / self.size_wh[0])


Reader = Callable[[], Example]
Readers = Sequence[Reader]
