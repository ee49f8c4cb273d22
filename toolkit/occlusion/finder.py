"""From colour and depth to the depth of all wood, seen or hidden."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.camera.rgbd import CUT_OFF_M, agrees, check_depth, d435
from toolkit.datasets.rgbd import resize_image, resize_map, scaled_size_wh
from toolkit.occlusion.inputs import fill_holes, nearest_readings, network_input, padded
from toolkit.occlusion.models import DEFAULT_MODEL, Card, find_weights, read_card

if TYPE_CHECKING:
    from toolkit.occlusion.networks.base import WoodNetwork

_WIDEST_VIEW = 10.0  # width times height at a depth of 1; a D435 has 0.8
_CONTINUES_RAD = 0.2  # how far from visible wood its depth is a better guess than the network's


@dataclass(frozen=True, eq=False)
class Wood:
    """Maps (H, W) in the pixels of the image.

    depth_m: of the wood, and NaN where there is none. visible: the wood that the camera itself measured.
    score: how likely wood is, from 0 to 1.
    hedged_m: the paper's regression map, which lies between the wood and the 10 m cut-off where wood is
        uncertain. It is for scoring: such a value is the depth of nothing.
    """

    depth_m: Array
    visible: Array
    score: Array
    hedged_m: Array

    @property
    def inferred(self) -> Array:
        """The wood that is hidden, or that the camera gave no fitting depth for."""
        return np.isfinite(self.depth_m) & ~self.visible


def _continued(score: Array, wood_m: Array, in_sight: Array, measured_m: Array, focal_px: float) -> Array:
    """Hidden wood carries on from the nearest visible wood, and never lies before what hides it.

    The network alone puts it at the mean of all that might be there, which is mostly too far.
    """
    visible = (score > 0.5) & (in_sight > 0.5) & agrees(measured_m, wood_m)
    nearest_m, distance_px = nearest_readings(np.where(visible, wood_m, np.float32(np.nan)))
    trust = np.exp(-np.square(distance_px / (_CONTINUES_RAD * focal_px)))
    return np.where(in_sight > 0.5, wood_m, np.fmax(wood_m + trust * (nearest_m - wood_m), measured_m))


class WoodFinder:
    """`WoodFinder.load()(image, depth_m)`. `run` maps (1, 5, H, W) to (1, 3, H, W), as the networks do."""

    def __init__(self, card: Card, run: Callable[[Array], Array], runtime: str) -> None:
        self.card, self.runtime, self._run = card, runtime, run

    @classmethod
    def load(cls, model: str | Path = DEFAULT_MODEL) -> WoodFinder:
        """The shipped model, a run folder or a weights file. Only safetensors need PyTorch."""
        path = find_weights(model)
        if path.suffix.lower() == ".onnx":
            from toolkit.base.onnx import open_session

            session = open_session(path, quiet=True)
            card, runtime = read_card(session.metadata, path), f"ONNX Runtime, {session.provider}"
            return cls(card, lambda frame: session.run({"frame": frame})[0], runtime)
        for module in ("torch", "timm", "safetensors"):
            require(module, "train")
        import torch

        from toolkit.occlusion.networks.weights import load_network

        return cls.of_network(load_network(path).to("cuda" if torch.cuda.is_available() else "cpu"))

    @classmethod
    def of_network(cls, network: WoodNetwork) -> WoodFinder:
        """Runs a network that is in eval mode, on its device."""
        import torch

        device = next(network.parameters()).device

        def run(frame: Array) -> Array:
            with torch.inference_mode():
                given = torch.from_numpy(frame).to(device, memory_format=torch.channels_last)
                return network(given).float().cpu().numpy()

        return cls(network.card, run, f"PyTorch, {device.type.upper()}")

    def __call__(
        self, image: Array, depth_m: Array, focal_px: float | None = None, threshold: float | None = None
    ) -> Wood:
        """image: (H, W, 3) RGB uint8. depth_m: (H, W), with 0 or NaN in holes. The focal length is a D435's
        unless given, and the threshold the one picked on validation trees.
        """
        if threshold is not None and not 0 < threshold < 1:
            raise ToolkitError(f"The threshold is a score between 0 and 1, not {threshold}.")
        return self.decide(*self.maps(image, depth_m, focal_px), threshold=threshold)

    def maps(self, image: Array, depth_m: Array, focal_px: float | None = None) -> tuple[Array, ...]:
        """At the image's size: the score, the wood's depth, being in sight, and the measured depth."""
        measured_m = check_depth(image, depth_m)
        size_wh = (image.shape[1], image.shape[0])
        focal_px = d435(size_wh).fx_px if focal_px is None else focal_px
        if not (focal_px > 0 and size_wh[0] * size_wh[1] / focal_px**2 < _WIDEST_VIEW):
            raise ToolkitError(
                f"A focal length of {focal_px:g} px at {size_wh[0]}x{size_wh[1]} is a wider view than the "
                "wood models take: check the calibration, or crop the frame."
            )
        width, height = working_wh = scaled_size_wh(image, self.card.focal_px / focal_px)
        small_m = resize_map(measured_m, working_wh)
        frame = network_input(resize_image(image, working_wh), small_m)
        score, wood_m, in_sight = self._run(padded(frame)[None])[0, :, :height, :width]
        kind = self.card.architecture.kind
        if kind == "mask":
            wood_m = fill_holes(measured_m)
        elif kind == "regression":
            wood_m = resize_image(wood_m, size_wh)
        else:
            wood_m = resize_map(_continued(score, wood_m, in_sight, small_m, self.card.focal_px), size_wh)
        return cv2.resize(score, size_wh), wood_m, cv2.resize(in_sight, size_wh), measured_m

    def decide(self, *maps: Array, threshold: float | None = None) -> Wood:
        score, wood_m, in_sight, measured_m = maps
        found = (score >= (self.card.threshold if threshold is None else threshold)) & (wood_m < CUT_OFF_M)
        visible = found & (in_sight > 0.5) & agrees(measured_m, wood_m)
        regressed = self.card.architecture.kind == "regression"
        hedged_m = wood_m if regressed else CUT_OFF_M - score * (CUT_OFF_M - wood_m)
        depth_m = np.where(visible, measured_m, np.where(found, wood_m, np.float32(np.nan)))
        return Wood(depth_m, visible, score, hedged_m)
