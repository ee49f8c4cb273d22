"""One Mask R-CNN run, seen from our own Python: it hands the work to detectron2's and reports."""

from typing import Any

from toolkit.annotations.labelset import LabelSet
from toolkit.annotations.outline import CLASSES
from toolkit.base import files
from toolkit.segmentation.mask_rcnn.environment import Worker
from toolkit.segmentation.mask_rcnn.segmentor import coco_weights
from toolkit.segmentation.models import MASK_RCNN
from toolkit.training.job import TrainJob
from toolkit.training.mask_rcnn.options import detectron2_options
from toolkit.training.progress import EpochProgress


def train(job: TrainJob) -> None:
    """Trains, or resumes from `detectron2/last.pth`."""
    settings = job.settings
    options = detectron2_options(settings, job.long_side_px)
    folder = job.folder / "detectron2"
    last = folder / "last.pth"
    start = last if last.is_file() else job.weights
    if start is None and not settings.from_scratch:
        start = coco_weights(settings.model)
    for split, labelset in (("train", job.train), ("val", job.val)):
        files.write_json(folder / f"{split}.json", _records(labelset), indent=False)
    request = settings.model_dump(mode="json") | {
        "options": options,
        "classes": CLASSES,
        "start": start and str(start),
        "last": str(last),
        "best": str(job.folder / MASK_RCNN.weights_name),
    }
    worker = Worker("toolkit.training.mask_rcnn.worker", request)
    progress = EpochProgress()
    while (message := worker.receive())["event"] != "done":
        match message.pop("event"):
            case "start":
                progress.start(**message)
            case "step":
                progress.step()
            case "end":
                progress.end(**message)
            case "diverged":
                raise job.diverged(message["epoch"])
    worker.close()


def _records(labelset: LabelSet) -> list[dict[str, Any]]:
    """The images in detectron2's own data set format."""
    return [
        {
            "image_id": number,
            "file_name": image.path,
            "width": image.size_wh[0],
            "height": image.size_wh[1],
            "annotations": [
                {
                    "category_id": CLASSES.index(outline.label),
                    "bbox": outline.bounds_px,
                    "bbox_mode": 0,  # corners, in pixels
                    "segmentation": outline.rle(image.size_wh),
                    "iscrowd": int(outline.crowd),
                }
                for outline in image.outlines
                if outline.area_px > 0
            ],
        }
        for number, image in enumerate(labelset.images, 1)
    ]
