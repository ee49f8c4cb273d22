"""Random weights from which a cost-volume network finds out sooner what a match is."""

import torch
from torch import nn

from toolkit.stereo.networks.base import StereoNetwork
from toolkit.stereo.networks.blocks import Hourglass
from toolkit.stereo.networks.features import Residual
from toolkit.stereo.networks.psmnet import PsmNet

_FIRM = 10.0  # batch norm undoes the scale, and the optimiser's steps cannot soon undo so large a weight
_SUMMED = 0.05


@torch.no_grad()
def give_head_start(network: StereoNetwork) -> None:
    """Makes the network shallow at first, and has PSMNet compare its two views from the first step.

    Through 25 random residual blocks, a shift of one pixel changes every feature, so nothing matches.
    """
    for block in network.modules():
        if isinstance(block, Residual):
            _silence(block.conv2)
        elif isinstance(block, Hourglass):
            _silence(block.conv6)
    if isinstance(network, PsmNet):
        for hourglass in network.dres2, network.dres3, network.dres4:
            _silence(hourglass.conv6)
        _silence(network.dres1)
        first, second = (layer.weight for layer in network.dres0.modules() if isinstance(layer, nn.Conv3d))
        gaps = torch.cat([torch.eye(16, 32), -torch.eye(16, 32)])
        first[:, :, 1, 1, 1] += _FIRM * torch.cat([gaps, -gaps], 1)
        second[:, :, 1] += _SUMMED * torch.randn(32, 1, 1, 1)


def _silence(branch: nn.Module) -> None:
    norms = [layer for layer in branch.modules() if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d)]
    norms[-1].weight.zero_()
