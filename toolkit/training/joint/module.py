"""What the training loop needs to know of the joint network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from toolkit.segmentation.models import RIDGE
from toolkit.training.job import Job
from toolkit.training.joint.crops import PairCrops, WholePairs
from toolkit.training.joint.losses import RIGHT_PX, stereo_losses
from toolkit.training.joint.network import Estimate, JointNetwork
from toolkit.training.joint.upsampling import to_pixels
from toolkit.training.joint.weights import write_weights
from toolkit.training.loop import TrainingModule
from toolkit.training.muon import Muon
from toolkit.training.ridge.crops import Crops, WholeFrames
from toolkit.training.ridge.targets import ridge_losses

BATCH = 2
_SETTLING_STEPS = 40
_ENCODER_SHARE = 0.15  # of the learning rate, for a ridge that is trained already

Batch = dict[str, Sequence[Tensor]]


@dataclass(frozen=True)
class Material:
    """One split's prepared files: pairs with disparity, and frames with outlines if ridge is to learn."""

    pairs: Sequence[Path]
    frames: Sequence[Path]


class _SideBySide(Dataset[dict[str, Any]]):
    """A sample of each task at a time. The task with fewer goes round again."""

    def __init__(self, **tasks: Any) -> None:
        self.tasks = {name: samples for name, samples in tasks.items() if samples}

    def __len__(self) -> int:
        return max(map(len, self.tasks.values()))

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: samples[index % len(samples)] for name, samples in self.tasks.items()}


class JointModule(TrainingModule):
    """Trains both heads, or the stereo head alone where there are no frames. `new_head`: it is untrained."""

    precision = "32-true"  # 16 bits hold a disparity of 100 only to half a pixel

    def __init__(
        self,
        network: JointNetwork,
        material: tuple[Material, Material],
        job: Job,
        learning_rate: float,
        long_side_px: int,
        new_head: bool,
    ) -> None:
        super().__init__(job, learning_rate, BATCH)
        self.network = network.to(memory_format=torch.channels_last)
        self.train_material, self.val_material = material
        self.long_side_px, self.new_head = long_side_px, new_head

    def train_data(self, epoch: int) -> Dataset[Any]:
        pairs, frames, seed = self.train_material.pairs, self.train_material.frames, self.settings.seed
        return _SideBySide(stereo=PairCrops(pairs, seed, epoch), seg=frames and Crops(frames, seed, epoch))

    def val_data(self) -> Dataset[Any]:
        return _SideBySide(
            stereo=WholePairs(self.val_material.pairs), seg=WholeFrames(self.val_material.frames)
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        share = 1.0 if self.settings.from_scratch else _ENCODER_SHARE
        ridge, stereo = self.network.ridge.parameters(), self.network.stereo.parameters()
        return Muon([{"params": stereo}, {"params": ridge, "share": share}], self.learning_rate)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """A few crops give poor statistics, so batch norms only find their scale and then stay put."""
        super().on_train_batch_start(batch, batch_idx)
        self.network.train(self.settings.from_scratch)
        if self.new_head and self.global_step < _SETTLING_STEPS:
            self.network.stereo.train()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self._losses(batch, self._estimate(batch))

    def scores(self, batch: Batch, index: int) -> dict[str, float]:
        estimate, (_, _, truth_px, branch) = self._estimate(batch), batch["stereo"]
        found_px = to_pixels(estimate.choices_px, estimate.fits)[0][:, 0]
        wrong, known = ((found_px - truth_px).abs() > RIGHT_PX).float(), truth_px.isfinite()
        return {
            "loss": math.fsum(self._losses(batch, estimate).values()),
            "wrong": wrong[known].mean().item(),
            "wrong on branches": wrong[known & (branch > 0)].mean().item(),
        }

    def save_best(self) -> None:
        write_weights(self.job.folder / RIDGE.weights_name, self.network, self.long_side_px)

    def _estimate(self, batch: Batch) -> Estimate:
        return self.network.estimate(*map(_planes, batch["stereo"][:2]))[1]

    def _losses(self, batch: Batch, estimate: Estimate) -> dict[str, Tensor]:
        terms = stereo_losses(estimate, *batch["stereo"][2:])
        if "seg" in batch:
            image, wanted, weight = batch["seg"]
            terms |= ridge_losses(self.network.ridge(_planes(image)), wanted, weight)
        return terms


def _planes(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2).float()
