"""The whole pipeline, from two views to branch positions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import BenchScene, Sample, over, scenes

PUBLISHED = "YOLOv8s-seg at 640 + SGBM + WLS + centroid"


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "segment and locate",
            scene.name,
            ours={"ridge + trace": partial(_ours, scene)},
            peers={PUBLISHED: partial(_published, scene)},
            prepare=scene.write,
            large=scene.large,
        )
        for scene in scenes()
    ]


def _ours(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    from toolkit.positioning.locator import Locator
    from toolkit.segmentation.segmentor import build_segmentor

    segmentor = build_segmentor(None)
    return over(scene, scratch, lambda s: Locator(s.rig, seg=segmentor)(s.left, s.right))


def _published(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    return over(scene, scratch, published_work())


def published_work() -> Callable[[Sample], object]:
    """Untrained YOLO costs what trained YOLO does, less the masks. The labels stand in for its finds."""
    from toolkit.segmentation.yolo import library

    library.prepare()
    from ultralytics import YOLO

    model = YOLO("yolov8s-seg.yaml")

    def work(sample: Sample) -> object:
        model.predict(sample.left, imgsz=640, device="cpu", verbose=False)
        return sample.script_distances_m()

    return work
