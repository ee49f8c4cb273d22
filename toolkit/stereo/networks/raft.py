"""RAFT-Stereo: Lipson, Teed and Deng, Multilevel Recurrent Field Transforms for Stereo Matching, 2021."""

from typing import ClassVar, Self

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from toolkit.stereo.networks.base import Margins, StereoNetwork
from toolkit.stereo.networks.features import on_both
from toolkit.stereo.networks.lean import channels_last, precise
from toolkit.stereo.networks.raft_encoders import (
    HIDDEN,
    ContextEncoder,
    FeatureEncoder,
    Norm,
    conv3,
    residual_head,
)
from toolkit.stereo.networks.raft_update import Correlation, UpdateBlock


class RaftStereo(StereoNetwork):
    """Refines a disparity map step by step. It has no volume, so `max_disparity_px` bounds only the loss.

    Args:
        iterations: the steps in inference. None is the authors' number.
        train_iterations: the steps in training, each of which gives a map.
        context_norm: `instance` for the weights of the Robust Vision Challenge.
    """

    multiple = 32
    _stride: ClassVar[int] = 4
    _levels: ClassVar[int] = 3
    _iterations: ClassVar[int] = 32

    def __init__(
        self,
        max_disparity_px: int = 700,
        iterations: PositiveInt | None = None,
        train_iterations: PositiveInt = 22,
        context_norm: Norm = "batch",
    ) -> None:
        super().__init__(max_disparity_px)
        self.iterations, self.train_iterations = iterations or self._iterations, train_iterations
        self.cnet = ContextEncoder(context_norm, self._stride)
        self.update_block = UpdateBlock(self._levels, self._stride)
        self.context_zqr_convs = nn.ModuleList(conv3(HIDDEN, 3 * HIDDEN) for _ in range(self._levels))
        self._add_features()
        self.train()

    def _add_features(self) -> None:
        self.fnet = FeatureEncoder()

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its statistics, as in the authors' training."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    def margins(self, height: int, width: int) -> Margins:
        across = max(-width % self.multiple, 8 * self._stride - width)  # the pyramid halves it three times
        down = -height % self.multiple
        return across // 2, across - across // 2, down // 2, down - down // 2

    def prepare(self, view: Tensor, margins: Margins) -> Tensor:
        return channels_last(pad(2 * (precise(view) / 255) - 1, margins, mode="replicate"))

    def loss_weights(self, count: int) -> list[float]:
        return [0.9 ** (15 * later / max(count - 1, 1)) for later in reversed(range(count))]

    def working_bytes(self, height: int, width: int) -> int:
        return height * width * max(16_000 // self._stride**2, 8 * width // self._stride**3 + 500)

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        context, correlation = self._encode(left, right)
        states, biases = self.cnet(context, self._levels)
        biases = [conv(bias) for conv, bias in zip(self.context_zqr_convs, biases, strict=True)]
        flow = precise(torch.zeros_like(context[:, :1]))
        maps = []
        for remaining in reversed(range(self.train_iterations if self.training else self.iterations)):
            flow = flow.detach()
            flow = flow + self.update_block(states, biases, flow, correlation.around(flow))
            if self.training or not remaining:
                maps.append(self.update_block.disparity(states[0], flow))
        return maps

    def _encode(self, left: Tensor, right: Tensor) -> tuple[Tensor, Correlation]:
        features = on_both(self, self.fnet, left, right)
        return self.cnet.trunk(left), Correlation(*features)


class RealtimeRaftStereo(RaftStereo):
    """At an eighth of the size, with two GRUs and one trunk for both context and features."""

    _stride = 8
    _levels = 2
    _iterations = 7

    def _add_features(self) -> None:
        self.conv2 = residual_head("instance", 256)
        for unused in (self.cnet.layer5, self.cnet.outputs32, self.update_block.gru32):
            unused.requires_grad_(False)  # kept so that checkpoints load whole

    def _encode(self, left: Tensor, right: Tensor) -> tuple[Tensor, Correlation]:
        trunks = on_both(self, self.cnet.trunk, left, right)
        return trunks[0], Correlation(*on_both(self, self.conv2, *trunks))


class NerfStereo(RaftStereo):
    """RAFT-Stereo as Tosi et al. trained it in NeRF-Supervised Deep Stereo, 2023."""
