"""What the training loop needs to know of ridge."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from toolkit.segmentation.models import RIDGE
from toolkit.training.job import Job
from toolkit.training.loop import TrainingModule
from toolkit.training.ridge.crops import Crops, WholeFrames
from toolkit.training.ridge.network import RidgeNetwork
from toolkit.training.ridge.targets import ridge_losses
from toolkit.training.ridge.weights import write_weights

BATCH = 8


class RidgeModule(TrainingModule):
    """Trains the network, and exports it whenever the validation loss is the lowest yet."""

    def __init__(
        self,
        network: RidgeNetwork,
        frames: tuple[Sequence[Path], Sequence[Path]],
        job: Job,
        learning_rate: float,
        long_side_px: int,
    ) -> None:
        super().__init__(job, learning_rate, BATCH)
        self.network = network.to(memory_format=torch.channels_last)
        self.train_frames, self.val_frames = frames
        self.long_side_px = long_side_px

    def train_data(self, epoch: int) -> Crops:
        return Crops(self.train_frames, self.settings.seed, epoch)

    def val_data(self) -> WholeFrames:
        return WholeFrames(self.val_frames)

    def losses(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        image, wanted, weight = batch
        return ridge_losses(self.network(image.permute(0, 3, 1, 2).float()), wanted, weight)

    def save_best(self) -> None:
        write_weights(self.job.folder / RIDGE.weights_name, self.network, self.long_side_px)
