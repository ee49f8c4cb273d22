"""Reads and checks the pairs of a split, and serves them as batches' items."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from toolkit.base.errors import ToolkitError
from toolkit.datasets.stereo.plausible import MISFIT, check_disparity
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.training.stereo.augment import disturbed, fixed_window, random_crop, shifted
from toolkit.training.stereo.example import NO_CLASS, Example, Readers
from toolkit.training.stereo.options import StereoOptions

Item = dict[str, Any]

_KEPT_BYTES = 400 << 20
_ODD_ONE_IN = 200  # a large set has a few frames that no check can follow


class Pool:
    """Pairs with labels from 0 to `limit_px`. A set that fits is kept in memory."""

    def __init__(self, readers: Readers, limit_px: float, labelled: bool, check: bool) -> None:
        self.readers, self.limit_px, self.labelled, self.check = readers, limit_px, labelled, check
        self._kept: dict[int, Example] = {}
        self._kept_bytes = 0
        self._checked: set[int] = set()
        self._unusable: dict[int, str] = {}
        self._implausible = self._known_pixels = self._valid_pixels = 0

    def __len__(self) -> int:
        return len(self.readers)

    @property
    def share_in_range(self) -> float:
        """Of the labels read so far."""
        return self._valid_pixels / self._known_pixels if self._known_pixels else 1.0

    def take(self, index: int) -> tuple[Example, list[str]]:
        """This pair, or the next that has a valid pixel, and the names of those that were skipped."""
        skipped: list[str] = []
        for each in (step % len(self) for step in range(index, index + len(self))):
            if (example := self.get(each)) is not None:
                return example, skipped
            skipped.append(self._unusable[each])
        raise ToolkitError(
            f"No pair of a split ({', '.join(skipped[:3])}) has a valid pixel: a disparity above 0 and "
            f"below {self.limit_px:g} px. Check the maps' scale and sign, and --max-disparity."
        )

    def get(self, index: int) -> Example | None:
        """This pair, or None if it has nothing to learn from."""
        if index in self._kept or index in self._unusable:
            return self._kept.get(index)
        example = self.readers[index]()
        if not self.labelled:
            example = replace(example, disparity_px=None)
        elif (valid := self._valid(example, index)) is None:
            self._unusable[index] = example.name
            return None
        else:
            example = valid
        if self._kept_bytes < _KEPT_BYTES:
            self._kept[index] = example
            self._kept_bytes += sum(layer.nbytes for layer in example.layers.values())
        return example

    def _valid(self, example: Example, index: int) -> Example | None:
        label_px = example.disparity_px
        assert label_px is not None
        label_px = np.where(label_px == 0, np.nan, label_px)
        if self.check and index not in self._checked:
            try:
                _check(StereoSample(example.name, example.left, example.right, label_px))
            except ToolkitError:
                self._implausible += 1
                if self._implausible > len(self) // _ODD_ONE_IN:
                    raise
                return None
            self._checked.add(index)
        valid = int(np.count_nonzero((label_px > 0) & (label_px < self.limit_px)))
        self._known_pixels += int(np.count_nonzero(np.isfinite(label_px)))
        self._valid_pixels += valid
        return example.within(self.limit_px) if valid else None


def _check(sample: StereoSample) -> None:
    if check_disparity(sample) is False:
        raise ToolkitError(f"{sample.name}: {MISFIT} If all that holds, give --set check_labels=false.")


class Crops(Dataset[Item]):
    """One epoch of random crops."""

    def __init__(self, pool: Pool, options: StereoOptions, seed: int, epoch: int) -> None:
        self.pool, self.options, self.seed, self.epoch = pool, options, seed, epoch

    def __len__(self) -> int:
        return len(self.pool) * self.options.crops

    def __getitem__(self, index: int) -> Item:
        options, rng = self.options, np.random.default_rng([self.seed, self.epoch, index])
        example, skipped = self.pool.take(index % len(self.pool))
        if options.overfit:
            return _item(fixed_window(example, options.crop_wh), skipped)
        if options.shift_px:
            example = shifted(example, int(rng.integers(-options.shift_px, options.shift_px + 1)))
        crop = random_crop(example, options.crop_wh, rng, options.augment).within(self.pool.limit_px)
        return _item(crop, skipped, disturbed(crop, rng) if options.augment else None)


class Windows(Dataset[Item]):
    """A fixed window of each pair."""

    def __init__(self, pool: Pool, options: StereoOptions) -> None:
        self.pool = pool
        self.size_wh = options.crop_wh if options.overfit else options.window_wh

    def __len__(self) -> int:
        return len(self.pool)

    def __getitem__(self, index: int) -> Item:
        example, skipped = self.pool.take(index)
        return _item(fixed_window(example, self.size_wh), skipped)


def _item(example: Example, skipped: list[str], shown: Example | None = None) -> Item:
    """The network sees `left` and `right`; photometric losses see the undisturbed `views`.

    Views are (3, H, W) uint8. `skipped` has a name a line.
    """
    shown = shown or example
    views = [view for view in (example.outer, example.left, example.right) if view is not None]
    maps = {"classes": np.full(example.left.shape[:2], NO_CLASS, np.uint8)}
    maps |= {name: layer for name, layer in example.layers.items() if layer.ndim == 2}
    return maps | {
        "left": shown.left.transpose(2, 0, 1),
        "right": shown.right.transpose(2, 0, 1),
        "views": np.stack(views).transpose(0, 3, 1, 2),
        "skipped": "\n".join(skipped),
    }
