"""The one Lightning loop: budget, schedule, checkpoints, the best model, curves and many processes."""

import io
import logging
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Any, Literal, TypeVar

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, Timer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.training.job import Job
from toolkit.training.muon import Muon

Value = TypeVar("Value")
Precision = Literal["auto", "32-true", "bf16-mixed", "16-mixed"]

LAST_NAME = "last.ckpt"
CURVES_FOLDER = "tensorboard"
_WARM_UP_STEPS = 40
_CURVE_EVERY_STEPS = 10
_REPORT_EVERY_S = 30
_SAVE_EVERY_S = 600


class TrainingModule(lightning.LightningModule):
    """Subclasses give `train_data`, `val_data`, `losses` and `save_best`, and may change the rest.

    `batch` is the default for --batch, in each process. `steps` is a budget in place of --epochs.
    """

    gradient_clip: float | None = 2.0
    precision: Precision = "auto"
    optimiser: Literal["adamw", "muon"] = "adamw"
    shuffle = True

    def __init__(self, job: Job, learning_rate: float, batch: int, steps: int | None = None) -> None:
        super().__init__()
        self.job, self.settings = job, job.settings
        self.learning_rate, self.batch = learning_rate, job.settings.batch or batch
        minutes = job.settings.minutes
        self.steps = None if minutes else steps
        self.timer = Timer(timedelta(minutes=minutes) if minutes else None, verbose=False)
        self.best_loss: Tensor
        self.register_buffer("best_loss", torch.tensor(math.inf))
        self._recent: list[float] = []
        self._scores: list[dict[str, float]] = []
        self._reported = self._saved = monotonic()

    def train_data(self, epoch: int) -> Dataset[Any]:
        """The samples of one epoch, counted from 0. Seed their augmentation with it."""
        raise NotImplementedError

    def val_data(self) -> Dataset[Any]:
        """Samples that are scored one at a time, so their sizes may differ."""
        raise NotImplementedError

    def losses(self, batch: Any) -> Mapping[str, Tensor]:
        """Named terms. Their sum is minimised."""
        raise NotImplementedError

    def scores(self, batch: Any, index: int) -> Mapping[str, float]:
        """Of one validation sample. The lowest mean of the first picks the best model. NaN is left out."""
        return {"loss": float(sum(self.losses(batch).values()))}

    def save_best(self) -> None:
        """Write the weights to `job.folder`. Called in the first process only."""
        raise NotImplementedError

    def configure_optimizers(self) -> torch.optim.Optimizer:
        learning = [tensor for tensor in self.parameters() if tensor.requires_grad]
        if self.optimiser == "muon":
            dtype = torch.bfloat16 if self.trainer.precision == "bf16-mixed" else torch.float32
            return Muon([{"params": learning}], self.learning_rate, dtype)
        groups = [
            {"params": [tensor for tensor in learning if tensor.ndim > 1], "weight_decay": 0.02},
            {"params": [tensor for tensor in learning if tensor.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, self.learning_rate, betas=(0.9, 0.99), foreach=True)

    def rate_factor(self, progress: float) -> float:
        """Warm up, hold, then fall to almost nothing over the second half of the budget."""
        return min((self.global_step + 1) / _WARM_UP_STEPS, max(0.01, 2 * (1 - progress)), 1.0)

    def report(self, text: str) -> None:
        """A line for the user, from the first process only."""
        self._reported = monotonic()
        if self.trainer.is_global_zero:
            note(f"{self.settings.model}, epoch {self.current_epoch + 1}: {text}")

    def from_all(self, value: Value) -> list[Value]:
        """Every process's `value`."""
        values = [value] * self.trainer.world_size
        if len(values) > 1:
            torch.distributed.all_gather_object(values, value)
        return values

    def show(self, name: str, image_rgb: Array) -> None:
        """Put an (H, W, 3) uint8 picture in TensorBoard."""
        assert isinstance(self.logger, TensorBoardLogger)
        self.logger.experiment.add_image(name, image_rgb, self.global_step, dataformats="HWC")

    def train_dataloader(self) -> DataLoader[Any]:
        order = torch.Generator().manual_seed(self.settings.seed + self.current_epoch)
        data = self.train_data(self.current_epoch)
        return DataLoader(
            data, batch_size=self.batch, shuffle=self.shuffle, num_workers=self._workers(), generator=order
        )

    def val_dataloader(self) -> DataLoader[Any]:
        return DataLoader(self.val_data(), num_workers=self._workers())

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        rate = self.learning_rate * self.rate_factor(self.progress())
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate

    def training_step(self, batch: Any) -> Tensor:
        terms = self.losses(batch)
        loss = torch.stack(list(terms.values())).sum()
        if self._anywhere(not loss.isfinite()):
            raise self.job.diverged(self.current_epoch + 1)
        self._recent.append(loss.item())
        if self.global_step % _CURVE_EVERY_STEPS == 0:
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            values = {name: term.item() for name, term in {**terms, "loss": loss}.items()}
            self._plot("train", values | {"learning_rate": rate})
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        done = self.progress()
        if monotonic() - self._reported > _REPORT_EVERY_S:
            self.report(f"step {self.global_step}, {done:.0%} done, training loss {fmean(self._recent):.3f}")
            self._recent.clear()
        if self.steps and done >= 1:
            self.trainer.should_stop = True  # unlike max_steps, this validates before it stops
        elif not self.trainer.is_last_batch and self._anywhere(monotonic() - self._saved > _SAVE_EVERY_S):
            self.trainer.save_checkpoint(self.job.folder / LAST_NAME, weights_only=False)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._saved = monotonic()

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        self._scores.append(dict(self.scores(batch, batch_idx)))

    def on_validation_end(self) -> None:
        means = self._mean_scores()
        first = next(iter(means.values()))
        if not math.isfinite(first):
            raise self.job.diverged(self.current_epoch + 1)
        better = first < self.best_loss.item()
        if better:
            self.best_loss.fill_(first)
            if self.trainer.is_global_zero:
                self.save_best()
        means = {name: mean for name, mean in means.items() if math.isfinite(mean)}
        self._plot("val", means)
        listed = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        self.report(f"validation {listed}{', the best so far' * better}")

    def _mean_scores(self) -> dict[str, float]:
        shares, self._scores = self.from_all(self._scores), []
        columns: dict[str, list[float]] = defaultdict(list)
        for scores in (scores for share in shares for scores in share):
            for name, score in scores.items():
                columns[name] += [] if math.isnan(score) else [score]
        return {name: fmean(column) if column else math.nan for name, column in columns.items()}

    def progress(self) -> float:
        """The share of the budget that is spent. All processes agree on it, and so on the learning rate."""
        if self.settings.minutes:
            spent = min(1.0, self.timer.time_elapsed() / (60 * self.settings.minutes))
            return self.trainer.strategy.broadcast(spent)
        return self.global_step / (self.steps or self.trainer.estimated_stepping_batches)

    def _anywhere(self, true_here: bool) -> bool:
        return self.trainer.strategy.reduce_boolean_decision(true_here, all=False)

    def _workers(self) -> int:
        spare = (os.cpu_count() or 1) // self.trainer.num_devices - 1
        return 0 if self.device.type == "cpu" else max(0, min(8, spare))

    def _plot(self, group: str, values: Mapping[str, float]) -> None:
        assert self.logger is not None
        self.logger.log_metrics({f"{group}/{name}": v for name, v in values.items()}, self.global_step)


class _WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own saving copies over the last checkpoint, which a full disk then cuts short."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        files.write_bytes(Path(path), content.getvalue())


def fit(module: TrainingModule) -> None:
    """Train to the end of the budget, from `last.ckpt` if the job's folder has one."""
    settings, last = module.settings, module.job.folder / LAST_NAME
    gpus = chosen_gpus(settings.device)
    devices = len(gpus) or settings.cpu_processes
    precision = module.precision
    if precision == "auto":
        quick = torch.cuda.is_bf16_supported(False) if gpus else torch.cpu._is_avx512_bf16_supported()
        precision = "bf16-mixed" if quick else "32-true"
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    checkpoint = ModelCheckpoint(
        last.parent, last.stem, save_on_train_epoch_end=True, enable_version_counter=False
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # advice on workers and folders
        trainer = lightning.Trainer(
            accelerator="cuda" if gpus else "cpu",
            devices=gpus or devices,
            num_nodes=settings.nodes,
            strategy="ddp_find_unused_parameters_true" if devices * settings.nodes > 1 else "auto",
            precision=precision,
            max_epochs=-1 if settings.minutes or module.steps else settings.epochs,
            callbacks=[module.timer, checkpoint],
            plugins=[_WholeCheckpoints()],
            gradient_clip_val=module.gradient_clip,
            reload_dataloaders_every_n_epochs=1,
            num_sanity_val_steps=0,
            logger=TensorBoardLogger(last.parent, "", CURVES_FOLDER, default_hp_metric=False),
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, ckpt_path=last if last.is_file() else None, weights_only=True)


def chosen_gpus(device: str | None) -> list[int]:
    """The GPUs to use; none means the processor."""
    present = torch.cuda.device_count()
    if device is None or device.startswith("cpu"):
        return [0] if present and device is None else []
    wanted = [int(index) for index in device.split(",")]
    if max(wanted) >= present or len(set(wanted)) < len(wanted):
        raise ToolkitError(
            f"--device {device} does not fit the {present} GPUs that PyTorch finds here. "
            "Name each once, counting from 0, or give --device cpu."
        )
    return wanted
