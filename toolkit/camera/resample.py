"""Bilinear resampling of RGB images, in passes over each row that the compiler can vectorise."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel


def resample_rgb(image: Array, x_px: Array, y_px: Array) -> Array:
    """An (H, W, 3) uint8 image, 2 px a side or more, at float32 places (h, w). Its border is repeated."""
    height, width = image.shape[:2]
    result = np.empty((*x_px.shape, 3), np.uint8)
    _resample(image.ravel(), width, height, x_px, y_px, result.ravel())
    return result


@kernel
def _resample(source: Array, width: int, height: int, x_px: Array, y_px: Array, result: Array) -> int:
    """The value means nothing: it keeps the compiler from dropping the reads that fill the cache."""
    count = x_px.shape[1]
    starts, fetched, touched = np.empty(count, np.uint32), 0, 0
    across, down = np.empty(count, np.float32), np.empty(count, np.float32)
    above, below = np.empty(count, np.uint64), np.empty(count, np.uint64)
    for row in range(len(x_px)):
        _split(x_px[row], y_px[row], width, height, starts, across, down)
        # Rows curve through the source, which defeats the processor's read-ahead: fetch it in order first.
        needed = min(starts.max() + 6 * width, len(source))
        while fetched < needed:
            touched, fetched = touched | source[fetched], fetched + 64
        for i in range(count):
            # The lower word starts two bytes early, so that the last one ends with the image.
            above[i], below[i] = _load(source, starts[i]), _load(source, starts[i] + 3 * width - 2)
        _blend(above, below, across, down, result[3 * count * row :])
    return touched


@intrinsic  # type: ignore[untyped-decorator]
def _load(typing: Any, array: Any, start: Any) -> Any:
    """Eight bytes from any place, as one word."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, arguments[1:])
        return builder.load(builder.bitcast(byte, context.get_value_type(types.uint64).as_pointer()), align=1)

    return types.uint64(array, types.intp), build


@kernel
def _split(
    x_px: Array, y_px: Array, width: int, height: int, starts: Array, across: Array, down: Array
) -> None:
    """Each place as the first byte of the 2 x 2 pixels around it, and its share of the way over them."""
    for i in range(len(starts)):
        left, across[i] = _cell(x_px[i], width)
        top, down[i] = _cell(y_px[i], height)
        starts[i] = 3 * (top * width + left)


@kernel
def _cell(place: np.float32, size: int) -> tuple[np.int32, np.float32]:
    place = place if place > 0 else np.float32(0)  # also where it is NaN
    place = place if place < np.float32(size - 1) else np.float32(size - 1)
    first = np.floor(place if place < np.float32(size - 2) else np.float32(size - 2))
    return np.int32(first), place - first


@kernel
def _blend(above: Array, below: Array, across: Array, down: Array, colours: Array) -> None:
    for i in range(len(above)):
        a, b = np.uint32(above[i]), np.uint32(above[i] >> 24)
        c, d = np.uint32(below[i] >> 16), np.uint32(below[i] >> 40)
        for channel in range(3):
            shift = 8 * channel
            top = _between(_level(a, shift), _level(b, shift), across[i])
            bottom = _between(_level(c, shift), _level(d, shift), across[i])
            colours[3 * i + channel] = np.int32(_between(top, bottom, down[i]) + np.float32(0.5))


@kernel
def _level(colour: np.uint32, shift: int) -> np.float32:
    return np.float32(np.int32((colour >> shift) & 255))


@kernel
def _between(start: np.float32, end: np.float32, share: np.float32) -> np.float32:
    return start + (end - start) * share
