"""The classical stages that are learnt. With the shipped weights they need no PyTorch."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.base.jit import kernel
from toolkit.base.onnx import open_session
from toolkit.stereo.classical.presets import census_sgm
from toolkit.stereo.classical.recipe import Recipe
from toolkit.stereo.classical.selection import STEPS_YX, SemiGlobal
from toolkit.stereo.classical.stage import Band, Cost, Penalties, Stage

SHIPPED = Path(__file__).with_name("mc-cnn.onnx")
COST_KIND = "stereo-cost"  # of an ONNX file that holds MC-CNN's tower
PATCH_REACH_PX = 4
_STRIP_PX = 50_000  # go through a network at a time
_BLOCK = 32  # disparities that are compared in one pass over the features


class _OnnxTower:
    def __init__(self, path: Path) -> None:
        self._session = open_session(path, quiet=True)
        if self._session.metadata.get("bt.kind") != COST_KIND:
            raise ToolkitError(f"{path} holds no MC-CNN cost: give what `bt export` writes of an mc-cnn run.")

    def describe(self, grey: Array) -> Array:
        return self._session.run({"grey": grey[None, None].astype(np.float32)})[0][0].transpose(1, 2, 0)


class Learnt(Stage):
    """`weights` is a run folder or a weights file of the network that has the stage's name."""

    weights: Path
    takes_onnx: ClassVar[bool] = False
    _network: Any = None

    def __init__(self, /, **options: Any) -> None:
        super().__init__(**options)
        path = self.weights.expanduser()
        if self.takes_onnx and path.suffix.lower() == ".onnx":
            self._network = _OnnxTower(path)
            return
        require("safetensors", "train")
        require("torch", "train")
        import torch

        from toolkit.stereo.networks.weights import load_network

        self._network = load_network(path, self.name).to("cuda" if torch.cuda.is_available() else "cpu")

    @classmethod
    def around(cls, network: Any) -> Self:
        """The stage of a network that is in memory."""
        stage = cast(Self, cls.model_construct(weights=Path()))
        stage._network = network
        return stage

    def _describe(self, view: Array, rows: slice) -> Array:
        """The network's (rows, W, C) answer for each pixel's patch, the same however the view is banded."""
        top, bottom, _ = rows.indices(len(view))
        padded, step = np.pad(view, PATCH_REACH_PX, "edge"), max(_STRIP_PX // view.shape[1], 1)
        strips = (padded[y : min(y + step, bottom) + 2 * PATCH_REACH_PX] for y in range(top, bottom, step))
        found = np.ascontiguousarray(np.concatenate([self._network.describe(strip) for strip in strips]))
        if not np.isfinite(found.sum()):
            raise ToolkitError(f"{self.weights} gave no numbers for this pair: its weights are damaged.")
        return found


class McCnn(Learnt, Cost):
    """1 - the cosine between the features of two 9x9 patches."""

    weights: Path = SHIPPED
    takes_onnx = True
    bytes_per_px = 1024

    def prepare(self, band: Band) -> Callable[[int], Array]:
        left, right = (self._describe(view, band.rows) for view in (band.left, band.right))
        block = lru_cache(1)(lambda index: _cosine_costs(left, right, index * _BLOCK))
        return lambda d: block(d // _BLOCK)[d % _BLOCK]


class McCnnAccurate(Learnt, Cost):
    """The probability, by a further network, that two 9x9 patches do not match."""

    bytes_per_px = 2048

    def prepare(self, band: Band) -> Callable[[int], Array]:
        left, right = (self._describe(view, band.rows) for view in (band.left, band.right))
        return self._network.costs(left, right)


class SgmNets(Learnt, Penalties):
    """Factors on P1 and P2 from each pixel's 5x5 patch. A diagonal path takes the mean of its two axes'."""

    _last: tuple[Band, Array] | None = None

    def __call__(self, band: Band, step_yx: tuple[int, int]) -> tuple[Array, Array]:
        last = self._last
        if last is None or last[0] is not band:
            last = self._last = band, self._describe(band.left, band.rows)
        factors = last[1].reshape(*last[1].shape[:2], 4, 2)
        axes = [STEPS_YX.index(step) for step in ((0, step_yx[1]), (step_yx[0], 0)) if any(step)]
        small, large = np.moveaxis(factors[:, :, axes].mean(2), 2, 0).copy()
        return small, large


def mc_cnn(weights: Path = SHIPPED) -> Recipe:
    """The preset: census-sgm with this cost in place of census."""
    return with_stage(McCnn(weights=weights))


def with_stage(stage: Stage) -> Recipe:
    """The matcher that a trained stage stands for. Penalties go with the cost that they were learnt on."""
    if isinstance(stage, Penalties):
        return replace(mc_cnn(), selection=SemiGlobal(paths=4, penalties=stage))
    return replace(census_sgm(), cost=Cost.named(stage))


@kernel
def _cosine_costs(left: Array, right: Array, first_px: int) -> Array:
    height, width, channels = left.shape
    costs = np.empty((_BLOCK, height, width), np.float32)
    for y, index in np.ndindex(height, _BLOCK):
        for x in range(width):
            here, there = left[y, x], right[y, min(max(x - first_px - index, 0), width - 1)]
            cosine = np.float32(0)
            for channel in range(channels):
                cosine += here[channel] * there[channel]
            costs[index, y, x] = np.maximum(1 - cosine, 0)
    return costs
