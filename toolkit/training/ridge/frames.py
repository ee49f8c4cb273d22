"""Labelled images at working size, prepared once and kept on disk while training runs."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from toolkit.annotations.outline import CLASSES, Outline
from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.planes import working_size_wh
from toolkit.base.threads import in_threads
from toolkit.training.ridge.centre_lines import centre_line

_OVERSAMPLING = 2
KNOWN = 2
"""The plane of `Frame.cover` that is zero where the labels say nothing."""


@dataclass(frozen=True)
class Frame:
    """One image and its truth, in working pixels.

    image: (H, W, 3) RGB. cover: (H, W, 3) uint8, how much of each pixel is branch, trunk and `KNOWN`.
    lines: (n, 5) centre-line samples, as `centre_line` gives them.
    """

    image: Array
    cover: Array
    lines: Array

    @classmethod
    def prepare(cls, image_rgb: Array, outlines: Iterable[Outline], long_side_px: int) -> "Frame":
        """Shrink the image and derive every target from its outlines. Crowds are left unknown."""
        size_wh = image_rgb.shape[1], image_rgb.shape[0]
        working_wh = working_size_wh(size_wh, long_side_px)
        fine_wh = _OVERSAMPLING * working_wh[0], _OVERSAMPLING * working_wh[1]
        cover = np.zeros((*fine_wh[::-1], 3), np.uint8)
        cover[..., KNOWN] = 255
        lines = [np.empty((0, 5))]
        for outline in sorted(outlines, key=lambda outline: not outline.crowd):
            fine = outline.mapped(partial(np.multiply, np.divide(fine_wh, size_wh)))
            mask, (left, top) = fine.window_mask(fine_wh)
            window = cover[top : top + mask.shape[0], left : left + mask.shape[1]]
            window[..., KNOWN][mask] = 0 if outline.crowd else 255
            if not outline.crowd:
                window[..., CLASSES.index(outline.label)][mask] = 255
                line = centre_line(mask, _OVERSAMPLING)
                line[:, :2] += np.divide((left, top), _OVERSAMPLING)
                lines.append(line)
        image, cover = (cv2.resize(a, working_wh, interpolation=cv2.INTER_AREA) for a in (image_rgb, cover))
        return cls(image, cover, np.concatenate(lines).astype(np.float32))

    def save(self, path: Path) -> None:
        """Write the frame as one uncompressed file that `load` maps into memory."""
        save_arrays(path, self.image, self.cover, self.lines)

    @classmethod
    def load(cls, path: Path) -> "Frame":
        """The frame in a .npy file; only the pixels that are used get read."""
        return cls(*load_arrays(path))


def save_arrays(path: Path, *arrays: Array) -> None:
    record = np.dtype([(f"f{i}", part.dtype, part.shape) for i, part in enumerate(arrays)])
    buffer = io.BytesIO()
    np.save(buffer, np.array([arrays], record))
    files.write_bytes(path, buffer.getvalue())


def load_arrays(path: Path) -> list[Array]:
    record = np.asarray(np.load(path, mmap_mode="r"))
    return [record[name][0] for name in record.dtype.names or ()]


class Savable(Protocol):
    def save(self, path: Path) -> None: ...


def save_missing(paths: list[Path], make: Callable[[int], Savable], description: str) -> list[Path]:
    """Makes each numbered file, on all cores. Those that a killed run or another process left are reused."""
    missing = [number for number, path in enumerate(paths) if not path.is_file()]
    for number, made in track(in_threads(make, missing), description, len(missing)):
        made.save(paths[number])
    return paths
