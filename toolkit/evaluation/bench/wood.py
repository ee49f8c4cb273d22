"""The wood of one RGB-D frame: wood-lite against the paper's lightest model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.base.extras import require
from toolkit.evaluation.bench.harness import Comparison

_SIZES_WH = ((640, 480), (1920, 1440))


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "wood from RGB-D",
            "{}x{}".format(*size_wh),
            ours={
                "wood-lite": partial(_timed, size_wh, None),
                "wood-lite in PyTorch": partial(_timed, size_wh, "wood-lite"),
            },
            peers={"esanet in PyTorch": partial(_timed, size_wh, "esanet")},
            large=size_wh != _SIZES_WH[0],
        )
        for size_wh in _SIZES_WH
    ]


def _timed(size_wh: tuple[int, int], untrained: str | None, scratch: Path) -> Callable[[], object]:
    """The shipped model, or a full-size network with random weights, which take as long as any."""
    from toolkit.camera.rgbd import d435
    from toolkit.datasets.simulator.grove import Grove
    from toolkit.occlusion.finder import WoodFinder
    from toolkit.occlusion.models import Card

    if untrained:
        require("torch", "train")
        import torch

        from toolkit.occlusion.networks.weights import build_network

        network = build_network(Card(model=untrained)).eval()
        finder = WoodFinder.of_network(network.to(memory_format=torch.channels_last))
    else:
        finder = WoodFinder.load()
    view = Grove("maple", (0,)).view(2, 5, d435(size_wh), bare=False)
    return lambda: finder(view.image, view.depth_m)
