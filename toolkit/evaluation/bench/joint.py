"""The joint network's outlines and disparity map, against our sgbm-wls's map alone."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.base import defaults
from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import BenchScene, scenes


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "masks and disparity",
            scene.name,
            ours={
                "joint, map and outlines": partial(_work, scene, "joint", True),
                "joint, map alone": partial(_work, scene, "joint", False),
            },
            peers={"our sgbm-wls, map alone": partial(_work, scene, "sgbm-wls", False)},
            prepare=scene.write,
            large=scene.large,
        )
        for scene in scenes()
    ]


def _work(scene: BenchScene, name: str, outlines: bool, scratch: Path) -> Callable[[], object]:
    """The pairs are checked beforehand, which is the same work for all."""
    from toolkit.camera.pair import prepare_pair
    from toolkit.segmentation.joint.segmentor import JointSegmentor
    from toolkit.stereo.matcher import build_matcher

    matcher = build_matcher(name)
    work = partial(JointSegmentor().with_disparity, matcher) if outlines else matcher
    pairs = [prepare_pair(sample.left, sample.right, sample.rig) for sample in scene.read(scratch)]
    return lambda: [work(pair, pair.rig.disparity_range_px(defaults.NEAREST_M)) for pair in pairs]
