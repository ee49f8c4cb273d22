"""One dense disparity map."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.base import defaults
from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import BenchScene, Sample, over, scenes


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "disparity map",
            scene.name,
            ours={"sgbm-wls": partial(_ours, scene)},
            peers={"OpenCV SGBM + WLS": partial(over, scene, work=Sample.script_disparity_px)},
            prepare=scene.write,
            large=scene.large,
        )
        for scene in scenes()
    ]


def _ours(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    from toolkit.camera.pair import prepare_pair
    from toolkit.stereo.matcher import build_matcher

    matcher = build_matcher("sgbm-wls")

    def work(sample: Sample) -> object:
        pair = prepare_pair(sample.left, sample.right, sample.rig)
        return matcher(pair, pair.rig.disparity_range_px(defaults.NEAREST_M))

    return over(scene, scratch, work)
