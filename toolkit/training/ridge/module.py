"""The Lightning module, and the loop that checkpoints it."""

import logging
import math
import os
import warnings
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, Timer
from torch import Tensor
from torch.utils.data import DataLoader

from toolkit.base.console import note
from toolkit.segmentation.models import RIDGE
from toolkit.training.ridge.crops import Crops, Sample, WholeFrames
from toolkit.training.ridge.network import RidgeNetwork
from toolkit.training.ridge.targets import ridge_losses
from toolkit.training.ridge.weights import write_weights
from toolkit.training.settings import TrainSettings

BATCH = 8
_WARM_UP_STEPS = 40
_REPORT_EVERY_S = 30


class Diverged(Exception):
    """The loss stopped being a number in the epoch given, counted from 1."""


class RidgeModule(lightning.LightningModule):
    """Trains the network, and exports it to `folder` whenever the validation loss is the lowest yet."""

    def __init__(
        self,
        network: RidgeNetwork,
        frames: tuple[Sequence[Path], Sequence[Path]],
        settings: TrainSettings,
        folder: Path,
        learning_rate: float,
        long_side_px: int,
    ) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)
        self.train_frames, self.val_frames = frames
        self.settings, self.folder = settings, folder
        self.learning_rate, self.long_side_px = learning_rate, long_side_px
        self.timer = Timer(timedelta(minutes=settings.minutes) if settings.minutes else None, verbose=False)
        self.best_loss: Tensor
        self.register_buffer("best_loss", torch.tensor(math.inf))
        self._recent: list[float] = []
        self._reported = monotonic()

    def train_dataloader(self) -> DataLoader[Sample]:
        crops = Crops(self.train_frames, self.settings.seed, self.current_epoch)
        workers = 0 if self.device.type == "cpu" else min(8, (os.cpu_count() or 1) - 1)
        order = torch.Generator().manual_seed(self.settings.seed + self.current_epoch)
        return DataLoader(crops, self.settings.batch or BATCH, True, num_workers=workers, generator=order)

    def val_dataloader(self) -> DataLoader[Sample]:
        return DataLoader(WholeFrames(self.val_frames))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        learning = [tensor for tensor in self.parameters() if tensor.requires_grad]
        groups = [
            {"params": [tensor for tensor in learning if tensor.ndim > 1], "weight_decay": 0.02},
            {"params": [tensor for tensor in learning if tensor.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, self.learning_rate, betas=(0.9, 0.99), foreach=True)

    def _progress(self) -> float:
        if self.settings.minutes:
            return min(1.0, self.timer.time_elapsed() / (60 * self.settings.minutes))
        return self.global_step / self.trainer.estimated_stepping_batches

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """Warm up, hold, then fall to almost nothing over the second half of the budget."""
        factor = min((self.global_step + 1) / _WARM_UP_STEPS, max(0.01, 2 * (1 - self._progress())), 1.0)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.learning_rate * factor

    def _loss(self, batch: Sequence[Tensor]) -> Tensor:
        image, wanted, weight = batch
        maps = self.network(image.permute(0, 3, 1, 2).float())
        loss = torch.stack(list(ridge_losses(maps, wanted, weight).values())).sum()
        if not loss.isfinite():
            raise Diverged(self.current_epoch + 1)
        return loss

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        loss = self._loss(batch)
        self._recent.append(loss.item())
        if monotonic() - self._reported > _REPORT_EVERY_S:
            mean = sum(self._recent) / len(self._recent)
            self._report(f"step {self.global_step}, {self._progress():.0%} done, training loss {mean:.3f}")
            self._recent.clear()
        return loss

    def validation_step(self, batch: Sequence[Tensor]) -> None:
        self.log("val_loss", self._loss(batch), batch_size=1, sync_dist=True)

    def on_validation_end(self) -> None:
        loss = self.trainer.callback_metrics["val_loss"].item()
        better = loss < self.best_loss.item()
        if better:
            self.best_loss.fill_(loss)
            if self.trainer.is_global_zero:
                write_weights(self.folder / RIDGE.weights_name, self.network, self.long_side_px)
        self._report(f"validation loss {loss:.3f}{', the best so far' * better}")

    def _report(self, text: str) -> None:
        self._reported = monotonic()
        if self.trainer.is_global_zero:
            note(f"ridge, epoch {self.current_epoch + 1}: {text}")


def fit(module: RidgeModule) -> None:
    """Train to the end of the budget, from `last.ckpt` if the module's folder has one."""
    settings, last = module.settings, module.folder / "last.ckpt"
    on_gpu = settings.device != "cpu" and (settings.device is not None or torch.cuda.is_available())
    fast_bfloat16 = torch.cuda.is_bf16_supported() if on_gpu else torch.cpu._is_avx512_bf16_supported()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    checkpoint = ModelCheckpoint(
        last.parent, last.stem, save_on_train_epoch_end=True, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        accelerator="cuda" if on_gpu else "cpu",
        devices=[int(index) for index in (settings.device or "0").split(",")] if on_gpu else 1,
        precision="bf16-mixed" if fast_bfloat16 else "32-true",
        max_epochs=-1 if settings.minutes else settings.epochs,
        callbacks=[module.timer, checkpoint],
        gradient_clip_val=2.0,
        reload_dataloaders_every_n_epochs=1,
        num_sanity_val_steps=0,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # advice on workers and folders
        trainer.fit(module, ckpt_path=last if last.is_file() else None, weights_only=True)
