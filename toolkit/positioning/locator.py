"""The whole pipeline behind one call: two views in, branches out."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base import defaults
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import StereoPair, as_rgb, prepare_pair
from toolkit.camera.rig import StereoRig
from toolkit.positioning.scene import Method, Scene, within_reach
from toolkit.positioning.settings import METHODS, FusionSettings
from toolkit.positioning.tool_frame import rigid_transform
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.segmentation.segmentor import Segmentor, build_segmentor
from toolkit.stereo.matcher import Matcher, build_matcher

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from toolkit.base.arrays import Array
    from toolkit.positioning.branch import Branch


class Locator:
    """Finds and measures the branches in stereo pairs from one rig.

    Args:
        seg: a segmentor, or its name, run folder or weights file. None is the shipped one.
        stereo: a matcher, or its name, run folder or weights file, for `centroid` and `polygon`.
        method: `trace`, `centroid` or `polygon`. None is `trace`, or `centroid` if `stereo` is given.
        rectified: the images are rectified, though the rig has lens distortion.
        nearest_m: where the search for a branch starts.
        reach_m: branches that the segmentor finds beyond this are left out.
        stand_off_mm: how far from the parent's surface to cut.
        max_diameter_mm: the thickest wood that the tool takes.
        to_tool: a rigid (4, 4) transform from the rectified left camera to the frame that points are
            wanted in.
        neighbours, mad_k, spacing_px: as in `FusionSettings`.
    """

    def __init__(
        self,
        rig: StereoRig,
        *,
        seg: Segmentor | str | Path | None = None,
        stereo: Matcher | str | Path | None = None,
        method: str | None = None,
        rectified: bool = False,
        nearest_m: float = defaults.NEAREST_M,
        reach_m: float = defaults.REACH_M,
        stand_off_mm: float = defaults.STAND_OFF_MM,
        max_diameter_mm: float = defaults.MAX_DIAMETER_MM,
        to_tool: ArrayLike | None = None,
        neighbours: int = FusionSettings.neighbours,
        mad_k: float = FusionSettings.mad_k,
        spacing_px: float = FusionSettings.spacing_px,
    ) -> None:
        if not isinstance(rig, StereoRig):
            raise ToolkitError(f"{rig!r} is no StereoRig: pass what toolkit.read_calibration returns.")
        method = (method or ("trace" if stereo is None else "centroid")).lower()
        if method not in METHODS:
            raise ToolkitError(f"There is no method '{method}'. Choose one of: {', '.join(METHODS)}.")
        if method == "trace" and stereo is not None:
            note("The method 'trace' needs no disparity map, so the matcher (--stereo) is not used.")
        if method != "trace" and to_tool is not None:
            raise ToolkitError(f"The method '{method}' gives no points for the tool's frame: use trace.")
        if not (0 < nearest_m < reach_m and 0 <= stand_off_mm < np.inf and max_diameter_mm > 0):
            raise ToolkitError(
                f"Wanted 0 < nearest ({nearest_m} m) < reach ({reach_m} m), a stand-off ({stand_off_mm} mm) "
                f"of 0 or more, and a largest diameter ({max_diameter_mm} mm) above 0."
            )
        self.rig = rig.as_rectified() if rectified else rig
        self.reach_m = reach_m
        self.to_tool = None if to_tool is None else rigid_transform(to_tool)
        self.settings = TraceSettings(nearest_m, stand_off_mm, max_diameter_mm)
        self._seg = seg
        fusion = FusionSettings(
            "polygon" if method == "polygon" else "centroid", spacing_px, neighbours, mad_k
        )
        if method != "trace":
            self.method = Method(stereo if callable(stereo) else build_matcher(stereo), fusion)
        elif fusion == FusionSettings():
            self.method = Method()
        else:
            raise ToolkitError("m, k and the spacing are not the tracer's: add --method centroid or polygon.")

    @cached_property
    def segmentor(self) -> Segmentor:
        """Loaded at first use, so that given outlines need no model."""
        return self._seg if callable(self._seg) else build_segmentor(self._seg)

    def __call__(
        self, left: Array, right: Array, polygons: Iterable[Outline | ArrayLike] | None = None
    ) -> list[Branch]:
        """The branches in two (H, W, 3) RGB uint8 views, as the camera gave them.

        `polygons`, each an (n, 2) array or an Outline in the left view as given, stand in for the
        segmentor. There is then one branch for each, in order, except for trunks.
        """
        return self.to_tool_frame(self.in_camera_frame(prepare_pair(left, right, self.rig), left, polygons))

    def in_camera_frame(
        self, pair: StereoPair, left: Array, polygons: Iterable[Outline | ArrayLike] | None = None
    ) -> list[Branch]:
        """As the call itself, for a prepared pair and its left view as given, and leaving out `to_tool`."""
        scene = Scene(pair, self.settings)
        if polygons is not None:
            return scene.locate([_as_outline(polygon) for polygon in polygons], self.method)
        found = scene.find(self.segmentor, as_rgb(left, "left"), self.method.matcher)
        if self.method.matcher is None:
            found = scene.screen(found, self.reach_m)
        return [branch for branch in scene.locate(found, self.method) if within_reach(branch, self.reach_m)]

    def to_tool_frame(self, branches: list[Branch]) -> list[Branch]:
        return branches if self.to_tool is None else [b.transformed(self.to_tool) for b in branches]


def _as_outline(polygon: Outline | ArrayLike) -> Outline:
    if isinstance(polygon, np.ndarray) and polygon.shape[1:] == (1, 2):
        polygon = polygon[:, 0] + 0.5  # one of OpenCV's contours, which run through pixel centres
    return polygon if isinstance(polygon, Outline) else Outline((polygon,))  # type: ignore[arg-type]
