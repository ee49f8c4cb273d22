"""Branch positions from given outlines."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import SCENES, BenchScene


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "locate, outlines given",
            scene.name,
            ours={method: partial(_ours, scene, method) for method in ("centroid", "trace")},
            peers={"the paper's pipeline in plain OpenCV": partial(_script, scene)},
            prepare=scene.write,
            large=scene.large,
        )
        for scene in SCENES
    ]


def _ours(scene: BenchScene, method: str, scratch: Path) -> Callable[[], object]:
    from toolkit.positioning.locator import Locator

    return partial(Locator(scene.rig, method=method), *scene.read(scratch))


def _script(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    return partial(scene.run_script, *scene.read(scratch))
