"""Branch positions from given outlines."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import BenchScene, Sample, over, scenes


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "locate, outlines given",
            scene.name,
            ours={method: partial(_ours, scene, method) for method in ("centroid", "trace")},
            peers={
                "the paper's pipeline in plain OpenCV": partial(over, scene, work=Sample.script_distances_m)
            },
            prepare=scene.write,
            large=scene.large,
        )
        for scene in scenes()
    ]


def _ours(scene: BenchScene, method: str, scratch: Path) -> Callable[[], object]:
    from toolkit.positioning.locator import Locator

    return over(scene, scratch, lambda s: Locator(s.rig, method=method)(s.left, s.right, s.outlines))
