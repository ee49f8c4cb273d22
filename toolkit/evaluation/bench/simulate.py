"""The simulator, over one scene of each kind in its mix. No package that we depend on does the same job."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.evaluation.bench.harness import Comparison

_CROPS, _CROP_PX = 8, 384
_KINDS = ("pine", "broadleaf", "indoor", "backdrop")


def _pairs(size_wh: tuple[int, int], scratch: Path) -> Callable[[], object]:
    from toolkit.camera.rig import zed_mini
    from toolkit.datasets.simulator.shot import simulate

    return lambda: [len(simulate(0, kind=kind, rig=zed_mini(size_wh)).references) for kind in _KINDS]


def _crops(scratch: Path) -> Callable[[], object]:
    from toolkit.datasets.simulator.shot import simulate_crops

    return lambda: [list(simulate_crops(0, _CROPS, (_CROP_PX, _CROP_PX), kind=kind)) for kind in _KINDS]


def comparisons() -> list[Comparison]:
    pairs = "simulate 4 pairs with truth"
    return [
        Comparison(pairs, "1920x1080", {"simulator": partial(_pairs, (1920, 1080))}, {}),
        Comparison(pairs, "3840x2160", {"simulator": partial(_pairs, (3840, 2160))}, {}, large=True),
        Comparison(f"simulate {4 * _CROPS} left crops", f"{_CROP_PX}x{_CROP_PX}", {"simulator": _crops}, {}),
    ]
