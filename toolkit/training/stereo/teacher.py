"""Distillation: any matcher labels the pairs, once."""

import io
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.stereo.matcher import Matcher, build_matcher
from toolkit.training.stereo.example import Example, Reader, Readers

_AGREE_PX = 1.0


def taught(readers: Readers, teacher: str, cross_check: bool, limit_px: float, folder: Path) -> list[Reader]:
    """The pairs with the teacher's labels in place of any others. Labels already in `folder` are reused."""
    matcher = cache(partial(build_matcher, teacher))
    paths = [folder / f"{index}.npy" for index in range(len(readers))]
    for reader, path in track(zip(readers, paths, strict=True), "Labelling with the teacher", len(paths)):
        if not path.is_file():
            content = io.BytesIO()
            np.save(content, teacher_labels(matcher(), reader(), limit_px, cross_check))
            files.write_bytes(path, content.getvalue())
    return [partial(_read, reader, path) for reader, path in zip(readers, paths, strict=True)]


def teacher_labels(matcher: Matcher, example: Example, limit_px: float, cross_check: bool) -> Array:
    """Its disparity without guesses. `cross_check` drops what the right view's own map contradicts."""
    match = getattr(matcher, "unfilled", matcher)

    def disparity(left: Array, right: Array) -> Array:
        return match(StereoPair(left, right, zed_mini(example.size_wh)), (0.0, limit_px))

    found_px = disparity(example.left, example.right)
    if not cross_check:
        return found_px
    back_px = disparity(example.right[:, ::-1].copy(), example.left[:, ::-1].copy())[:, ::-1]
    x = np.rint(np.arange(found_px.shape[1]) - np.nan_to_num(found_px)).astype(int)
    there_px = np.take_along_axis(back_px, x.clip(0, found_px.shape[1] - 1), 1)
    return np.where((x >= 0) & (np.abs(there_px - found_px) <= _AGREE_PX), found_px, np.nan)


def _read(reader: Reader, path: Path) -> Example:
    return replace(reader(), disparity_px=np.load(path))
