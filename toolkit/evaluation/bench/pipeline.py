"""The whole pipeline, from two views to branch positions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import SCENES, BenchScene


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "segment and locate",
            scene.name,
            ours={"ridge + trace": partial(_ours, scene)},
            peers={"YOLOv8s-seg at 640 + SGBM + WLS + centroid": partial(_published, scene)},
            prepare=scene.write,
            large=scene.large,
        )
        for scene in SCENES
    ]


def _ours(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    from toolkit.positioning.locator import Locator

    left, right, _ = scene.read(scratch)
    return partial(Locator(scene.rig), left, right)


def _published(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    """Untrained YOLO costs what trained YOLO does, less the masks. The labels stand in for its finds."""
    from toolkit.segmentation.yolo import library

    library.prepare()
    from ultralytics import YOLO

    model = YOLO("yolov8s-seg.yaml")
    left, right, outlines = scene.read(scratch)

    def work() -> object:
        model.predict(left, imgsz=640, device="cpu", verbose=False)
        return scene.run_script(left, right, outlines)

    return work
