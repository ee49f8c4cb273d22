"""The one Lightning module of all stereo networks and all kinds of supervision."""

from collections import defaultdict
from fnmatch import fnmatch
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.images import colour_map
from toolkit.stereo.metrics import DisparityErrors, disparity_errors
from toolkit.stereo.networks.base import StereoNetwork
from toolkit.stereo.networks.spec import WEIGHTS_NAME
from toolkit.stereo.networks.warping import warp
from toolkit.stereo.networks.weights import save_weights
from toolkit.stereo.pictures import colour_limits, scaled_picture
from toolkit.training.job import Job
from toolkit.training.loop import TrainingModule
from toolkit.training.stereo import losses
from toolkit.training.stereo.example import BRANCH_CLASS
from toolkit.training.stereo.options import StereoOptions
from toolkit.training.stereo.pool import Crops, Item, Pool, Windows

_SHOWN = 3


class StereoModule(TrainingModule):
    """Validates by what it trains on, so a run without true disparity is never chosen by it."""

    def __init__(
        self, network: StereoNetwork, pools: tuple[Pool, Pool], job: Job, options: StereoOptions, batch: int
    ) -> None:
        super().__init__(job, options.learning_rate, batch, options.steps)
        self.network, self.options = network, options
        self.train_pool, self.val_pool = pools
        self.gradient_clip, self.precision = options.gradient_clip, options.precision
        self.shuffle = not options.overfit
        self.skipped: set[str] = set()
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Conv3d):
                layer.forward = partial(_convolve, layer)  # type: ignore[method-assign]
        for pattern in options.frozen:
            tensors = [tensor for name, tensor in network.named_parameters() if fnmatch(name, pattern)]
            if not tensors:
                raise ToolkitError(
                    f"No tensor of {job.settings.model} is named {pattern}: mend --set frozen."
                )
            for tensor in tensors:
                tensor.requires_grad_(False)
        if not any(tensor.requires_grad for tensor in network.parameters()):
            raise ToolkitError(f"--set frozen leaves {job.settings.model} nothing to learn: freeze less.")

    def train_data(self, epoch: int) -> Crops:
        return Crops(self.train_pool, self.options, self.settings.seed, epoch)

    def val_data(self) -> Windows:
        return Windows(self.val_pool, self.options)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        learning = [tensor for tensor in self.parameters() if tensor.requires_grad]
        fused = self.gradient_clip is None  # Lightning cannot clip for a fused optimiser in mixed precision
        return torch.optim.AdamW(
            learning, self.learning_rate, weight_decay=self.options.weight_decay, fused=fused
        )

    def rate_factor(self, progress: float) -> float:
        return self.options.rate_factor(progress)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        self.network.train()
        late = self.progress() >= self.options.freeze_norm_after
        for layer in self.network.modules():
            is_norm = isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)
            if is_norm and (late or not all(tensor.requires_grad for tensor in layer.parameters())):
                layer.eval()

    def losses(self, batch: Item) -> dict[str, Tensor]:
        outputs = self._predict(batch)
        weights = self.options.loss_weights or self.network.loss_weights(len(outputs))
        if len(weights) != len(outputs) or (outputs and not any(weights)):
            raise ToolkitError(
                f"--set loss_weights needs {len(outputs)} numbers for {self.settings.model}, not all 0."
            )
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=self.device))
        for weight, found_px in zip(weights, outputs, strict=True):
            for name, term in self._terms(found_px, batch).items() if weight else ():
                totals[name] = totals[name] + weight * term
        extra_loss = getattr(self.network, "extra_loss", None)
        if extra_loss and (extra := extra_loss(batch)) is not None:
            totals["extra"] = extra
        return dict(totals)

    def scores(self, batch: Item, index: int) -> dict[str, float]:
        found_px = self._predict(batch)[-1]
        if batch["skipped"][0]:  # a stand-in, which has its own turn
            return {}
        if not found_px.isfinite().all():
            raise self.job.diverged(self.current_epoch + 1)
        if index < _SHOWN:
            self._show(f"pair {index}", batch, found_px)
        if self.options.supervision == "self":
            left, right = (batch["views"] / 255).unbind(1)
            warped = warp(losses.exposed_like(right, left), found_px)
            return {"photometric": losses.photometric(left, warped, 3).mean().item()}
        maps = (tensor[0].cpu().numpy() for tensor in (found_px, batch["disparity_px"], batch["classes"]))
        errors = zip(("epe_px", "branch_epe_px"), window_errors(*maps), strict=True)
        return {name: each.absolute_px / each.pixels for name, each in errors if each.pixels}

    def on_validation_end(self) -> None:
        super().on_validation_end()
        if self.best_loss.item() < (self.options.enough or 0):
            self.trainer.should_stop = True
        self.skipped = self.skipped.union(*self.from_all(self.skipped))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["skipped"] = sorted(self.skipped)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.skipped = set(checkpoint["skipped"])

    def save_best(self) -> None:
        save_weights(self.job.folder / WEIGHTS_NAME, self.network, self.settings.model)

    def _predict(self, batch: Item) -> list[Tensor]:
        self.skipped.update(name for names in batch["skipped"] for name in names.splitlines())
        batch["left"], batch["right"] = batch["left"].float(), batch["right"].float()
        return [output.float() for output in self.network(batch["left"], batch["right"])]

    def _terms(self, found_px: Tensor, batch: Item) -> dict[str, Tensor]:
        if self.options.supervision in ("truth", "distil"):
            smooth = self.options.loss == "smooth-l1"
            return {
                "disparity": losses.label_loss(
                    found_px, batch["disparity_px"], smooth, self.options.near_weight
                )
            }
        views = (batch["views"] / 255).unbind(1)
        if self.options.supervision == "self":
            return losses.self_losses(found_px, *views)
        return losses.nerf_losses(found_px, batch["disparity_px"], batch["confidence"], views)

    def _show(self, name: str, batch: Item, found_px: Tensor) -> None:
        """The left view, the prediction, and the labels if there are any, on one scale."""
        maps = [t[0].cpu().numpy() for t in (found_px, batch.get("disparity_px")) if t is not None]
        limits = colour_limits(maps[-1])
        left = batch["left"][0].permute(1, 2, 0).byte().cpu().numpy()
        coloured = [scaled_picture(maps[0], *limits, "px"), *(colour_map(m, *limits) for m in maps[1:])]
        self.show(name, np.hstack([left, *coloured]))


def window_errors(
    found_px: Array, label_px: Array, classes: Array
) -> tuple[DisparityErrors, DisparityErrors]:
    """On all labelled pixels, and on those of branches."""
    return disparity_errors(found_px, label_px), disparity_errors(found_px, label_px, classes == BRANCH_CLASS)


def _convolve(layer: Any, values: Tensor) -> Tensor:
    """In 32 bits where a processor's bfloat16 gradients are garbage.

    That is so for a volume only one or two cells thick, and for a dilated convolution of each channel alone.
    """
    thin = values.ndim == 5 and min(values.shape[2:]) <= 2
    if values.is_cpu and (thin or (layer.groups > 1 and max(layer.dilation) > 1)):
        with torch.autocast("cpu", enabled=False):
            return type(layer).forward(layer, values.float())
    return type(layer).forward(layer, values)
