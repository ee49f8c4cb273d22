"""One dense disparity map."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.base import defaults
from toolkit.evaluation.bench import paper_script
from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import SCENES, BenchScene


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "disparity map",
            scene.name,
            ours={"sgbm-wls": partial(_ours, scene)},
            peers={f"OpenCV SGBM + WLS, {scene.peer_disparities} disparities": partial(_script, scene)},
            prepare=scene.write,
            large=scene.large,
        )
        for scene in SCENES
    ]


def _ours(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    from toolkit.camera.pair import prepare_pair
    from toolkit.stereo.matcher import build_matcher

    left, right, _ = scene.read(scratch)
    matcher, range_px = build_matcher("sgbm-wls"), scene.rig.disparity_range_px(defaults.NEAREST_M)
    return lambda: matcher(prepare_pair(left, right, scene.rig), range_px)


def _script(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    left, right, _ = scene.read(scratch)
    return partial(paper_script.disparity_px, left, right, scene.peer_disparities)
