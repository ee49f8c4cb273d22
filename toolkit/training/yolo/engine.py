"""Ultralytics' trainer, with checkpoints that survive a kill and masks that keep their width.

Importing this imports Ultralytics: call `library.prepare()` first.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from pycocotools import mask as coco_mask
from ultralytics.data.augment import Format
from ultralytics.models.yolo.segment import SegmentationTrainer
from ultralytics.utils import RANK
from ultralytics.utils.torch_utils import unwrap_model

from toolkit.base.arrays import Array
from toolkit.training.progress import EpochProgress
from toolkit.training.yolo.mask_loss import windowed_mask_loss


class DivergedError(ArithmeticError):
    """The loss is no longer a number."""


class ReferenceTrainer(SegmentationTrainer):  # type: ignore[misc]
    """Learns as Ultralytics does; only its checkpoints and its output differ."""

    last: Path
    best: Path

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        threads = torch.get_num_threads()
        super().__init__(*arguments, **keywords)
        torch.set_num_threads(threads)
        self._progress = EpochProgress()

    def run_callbacks(self, event: str) -> None:
        """Takes the place of every callback, so that no logging service hears of the run."""
        if event == "on_train_batch_end" and not self.loss.isfinite():
            raise DivergedError
        if RANK > 0:
            return
        if event == "on_train_epoch_start":
            self._progress.start(self.epoch + 1, self.epochs, len(self.train_loader))
        elif event == "on_train_batch_end":
            self._progress.step()
        elif event == "on_model_save":
            box_map, mask_map = (100 * self.metrics[f"metrics/mAP50-95({kind})"] for kind in "BM")
            self._progress.end(float(sum(self.tloss.values())), box_map, mask_map)

    def save_model(self) -> bool:
        """Writes beside the checkpoints and then renames, so that both are always whole."""
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise DivergedError
        best, last = self.best, self.last
        self.best, self.last = best.with_suffix(".partial"), last.with_suffix(".partial")
        self.best.unlink(missing_ok=True)
        super().save_model()
        if self.best.exists():
            self.best.replace(best)
        self.last.replace(last)
        self.best, self.last = best, last
        return True

    def final_eval(self) -> None:
        """Nothing: it would unpickle the checkpoints and rewrite them in place."""


class ExactMasks(Format):  # type: ignore[misc]
    """Targets by COCO's rule. `cv2.fillPoly` widens each by a pixel, and draws the bridges between pieces."""

    def _format_segments(self, instances: Any, cls: Array, w: int, h: int) -> tuple[Array, Any, Array]:
        if self.mask_overlap:
            return super()._format_segments(instances, cls, w, h)
        polygons = (instances.segments / self.mask_ratio).reshape(len(cls), -1).tolist()
        masks = coco_mask.decode(coco_mask.frPyObjects(polygons, h // self.mask_ratio, w // self.mask_ratio))
        return np.ascontiguousarray(masks.transpose(2, 0, 1)), instances, cls


def _as_float(output: Any) -> Any:
    if isinstance(output, dict):
        return {key: _as_float(value) for key, value in output.items()}
    return output.float() if isinstance(output, torch.Tensor) else type(output)(map(_as_float, output))


class ThinBranchTrainer(ReferenceTrainer):
    """Trains on exact, fine masks, and in bfloat16 on processors that have it."""

    def _setup_train(self) -> None:
        super()._setup_train()
        network = unwrap_model(self.model)
        if not self.args.overlap_mask:
            network.criterion = criterion = getattr(network, "criterion", None) or network.init_criterion()
            for head in ("one2many", "one2one"):  # newer releases train two heads
                getattr(criterion, head, criterion).calculate_segmentation_loss = windowed_mask_loss
        if self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
            self.amp = True
            network.to(memory_format=torch.channels_last)
            # Box corners need more digits than bfloat16 has.
            network.model[-1].register_forward_hook(lambda _head, _input, output: _as_float(output))

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> Any:
        dataset = super().build_dataset(img_path, mode, batch)
        dataset.format_class = ExactMasks
        dataset.transforms = dataset.build_transforms(hyp=self.args)
        return dataset
