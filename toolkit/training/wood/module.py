"""The wood networks on the shared loop."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, TensorDataset

from toolkit.base.images import colour_map
from toolkit.camera.rgbd import CUT_OFF_M
from toolkit.datasets.rgbd import read_frame
from toolkit.datasets.store import StoredPair
from toolkit.occlusion.finder import WoodFinder
from toolkit.occlusion.metrics import wood_errors
from toolkit.occlusion.models import WEIGHTS_NAME
from toolkit.occlusion.networks.base import WoodNetwork
from toolkit.occlusion.networks.weights import save_network
from toolkit.training.job import Job
from toolkit.training.loop import TrainingModule
from toolkit.training.wood.losses import WoodLoss
from toolkit.training.wood.options import WoodOptions
from toolkit.training.wood.samples import Windows

_BATCH = 4


class WoodModule(TrainingModule):
    """The best model has the least whole-image RMSE, which a wider skeleton cannot dilute."""

    def __init__(
        self,
        network: WoodNetwork,
        pairs: tuple[Sequence[StoredPair], Sequence[StoredPair]],
        job: Job,
        options: WoodOptions,
        learning_rate: float,
    ) -> None:
        super().__init__(job, learning_rate, _BATCH, options.steps)
        self.network, self.options = network.to(memory_format=torch.channels_last), options
        self.train_pairs, self.val_pairs = pairs
        self.optimiser = options.optimiser or network.card.architecture.optimiser
        self.loss = WoodLoss(str(options.loss), network.card.architecture.kind)

    def train_data(self, epoch: int) -> Dataset[Any]:
        return Windows(
            self.train_pairs, self.network.card.focal_px, self.options, (self.settings.seed, epoch)
        )

    def val_data(self) -> Dataset[Any]:
        return TensorDataset(torch.arange(len(self.val_pairs)))

    def losses(self, batch: Any) -> Mapping[str, Tensor]:
        frames, targets = batch
        heads = self.network.heads(frames.contiguous(memory_format=torch.channels_last))
        with torch.autocast(self.device.type, enabled=False):
            return self.loss(heads, targets)

    def scores(self, batch: Any, index: int) -> Mapping[str, float]:
        frame = read_frame(self.val_pairs[int(batch[0])])
        wood = WoodFinder.of_network(self.network)(frame.image, frame.depth_m, frame.focal_px)
        if index == 0:
            maps = (
                colour_map(values, 0, CUT_OFF_M) for values in (frame.depth_m, frame.wood_m, wood.hedged_m)
            )
            self.show("colour, depth, target, prediction", np.hstack([frame.image, *maps]))
        errors = wood_errors(wood.hedged_m, frame.wood_m, frame.hidden)
        rmse_m = errors.region("whole")["rmse_m"] if np.isfinite(wood.hedged_m).all() else np.inf
        return {"rmse_m": rmse_m, "true_wood_rmse_m": errors.region("true_wood")["rmse_m"]}

    def save_best(self) -> None:
        save_network(self.job.folder / WEIGHTS_NAME, self.network)
