"""Finds pairs that show the same thing, so that they never lie in different splits."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.datasets.stored_pair import StoredPair

_THUMBNAIL_WH = (16, 9)
_CLOSE_UP_WH = (480, 270)
_MIN_CORRELATION = 0.98
_MAX_CANDIDATES = 8
_CHANGE_LEVELS = 14
_MAX_CHANGED_SHARE = 0.0005


def pixel_digest(image_rgb: Array) -> str:
    """Identifies an image by its pixels, whatever file they came in."""
    digest = hashlib.sha256("{1}x{0}".format(*image_rgb.shape).encode())
    digest.update(np.ascontiguousarray(image_rgb).data)
    return digest.hexdigest()


def thumbnail(image_rgb: Array) -> str:
    """The image as 16x9 grey levels, in hexadecimal."""
    return _shrunk(image_rgb, _THUMBNAIL_WH).tobytes().hex()


def near_duplicates(
    pairs: Sequence[StoredPair], among: Collection[int] | None = None
) -> Iterator[tuple[int, int]]:
    """Indices of pairs whose left views differ only by noise, exposure, size or a slight shake.

    Pairs that have any image in common count too.
    Thumbnails shortlist, and a closer look decides: one backdrop with the branch moved is no duplicate.
    `among` keeps the search to matches with at least one of these indices.
    """
    if len(pairs) < 2:
        return
    looks = _normalised([pair.record.thumbnail for pair in pairs])

    @lru_cache(maxsize=512)
    def close_up(index: int) -> Array:
        return _shrunk(pairs[index].image(), _CLOSE_UP_WH)

    firsts: dict[str, int] = {}
    sharing = {
        (firsts.setdefault(d, i), i) for i, pair in enumerate(pairs) for d in pair.record.digests.values()
    }
    seen = {(first, index) for first, index in sharing if first != index}
    yield from sorted(seen)
    for index in range(len(pairs)) if among is None else among:
        correlation = looks @ looks[index]
        correlation[index] = 0
        for other in _shortlist(correlation):
            match = (min(index, other), max(index, other))
            if match not in seen:
                seen.add(match)
                if _same_view(close_up(index), close_up(other)):
                    yield match


def look_alike(image_rgb: Array, pairs: Sequence[StoredPair]) -> StoredPair | None:
    """A pair whose left view is a near duplicate of this image, if there is one."""
    looks = _normalised([thumbnail(image_rgb), *(pair.record.thumbnail for pair in pairs)])
    for index in _shortlist(looks[1:] @ looks[0]):
        if _same_view(_shrunk(image_rgb, _CLOSE_UP_WH), _shrunk(pairs[index].image(), _CLOSE_UP_WH)):
            return pairs[index]
    return None


def _shortlist(correlation: Array) -> list[int]:
    alike = np.flatnonzero(correlation > _MIN_CORRELATION)
    return alike[np.argsort(-correlation[alike], kind="stable")[:_MAX_CANDIDATES]].tolist()


def is_copy(first_rgb: Array, second_rgb: Array) -> bool:
    """Whether two images show the same, as after resizing or recompressing."""
    return _same_view(_shrunk(first_rgb, _CLOSE_UP_WH), _shrunk(second_rgb, _CLOSE_UP_WH))


def _normalised(thumbnails: Sequence[str]) -> Array:
    looks = np.array([np.frombuffer(bytes.fromhex(text), np.uint8) for text in thumbnails], np.float32)
    looks -= looks.mean(axis=1, keepdims=True)
    return looks / np.maximum(np.linalg.norm(looks, axis=1, keepdims=True), 1e-6)


def _shrunk(image_rgb: Array, size_wh: tuple[int, int]) -> Array:
    return cv2.resize(cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY), size_wh, interpolation=cv2.INTER_AREA)


def _same_view(first: Array, second: Array) -> bool:
    """Whether, once aligned and equally exposed, each lies within the other's 3x3 range of levels."""
    a, b = first.astype(np.float32), second.astype(np.float32)
    b = (b - b.mean()) * (a.std() / max(float(b.std()), 1e-6)) + a.mean()
    (dx, dy), _ = cv2.phaseCorrelate(a.copy(), b.copy())
    margin = 12
    if max(abs(dx), abs(dy)) < margin:
        b = np.roll(b, (-round(dy), -round(dx)), axis=(0, 1))
    changed = np.zeros(a.shape, bool)
    for one, other in ((a, b), (b, a)):
        low, high = cv2.erode(other, None), cv2.dilate(other, None)
        changed |= (one > high + _CHANGE_LEVELS) | (one < low - _CHANGE_LEVELS)
    return bool(changed[margin:-margin, margin:-margin].mean() < _MAX_CHANGED_SHARE)
