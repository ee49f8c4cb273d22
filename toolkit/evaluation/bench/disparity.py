"""One dense disparity map."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.base import defaults
from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import BenchScene, Sample, over, scenes

_PRESETS = ("sgbm-wls", "thin", "sgbm", "bm", "census-sgm")
_SLOW = "census-sgm"  # takes seconds, so it is timed on the first scene only


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "disparity map",
            scene.name,
            ours={name: partial(_ours, name, scene) for name in _PRESETS if name != _SLOW or not index},
            peers={"OpenCV SGBM + WLS": partial(over, scene, work=Sample.script_disparity_px)},
            prepare=scene.write,
            large=scene.large,
        )
        for index, scene in enumerate(scenes())
    ]


def _ours(name: str, scene: BenchScene, scratch: Path) -> Callable[[], object]:
    from toolkit.camera.pair import prepare_pair
    from toolkit.stereo.matcher import build_matcher

    matcher = build_matcher(name)

    def work(sample: Sample) -> object:
        pair = prepare_pair(sample.left, sample.right, sample.rig)
        return matcher(pair, pair.rig.disparity_range_px(defaults.NEAREST_M))

    return over(scene, scratch, work)
