"""One labelled object: its rings, and exact passage to and from masks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from toolkit.annotations.shapes import clipped_ring
from toolkit.base.arrays import Array
from toolkit.base.defaults import MAX_OUTLINE_POINTS, MAX_RING_LENGTH_PX
from toolkit.base.errors import ToolkitError

BRANCH, TRUNK = "branch", "trunk"
CLASSES = (BRANCH, TRUNK)
MAX_COORDINATE_PX = 1e6
_COLOURS = ((255, 214, 0), (255, 64, 160), (0, 230, 118), (255, 120, 30), (190, 130, 255), (255, 255, 255))
_TRUNK_COLOUR = (0, 200, 255)


def ring_area_px(ring: Array) -> float:
    """The signed area of an (n, 2) ring: positive where it runs clockwise on the screen."""
    if len(ring) < 3:
        return 0.0
    x, y = ring.T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1] + x[-1] * y[0] - x[0] * y[-1]) / 2


def _as_ring(points: Any) -> Array:
    try:
        ring = np.ascontiguousarray(points, np.float64)
    except (TypeError, ValueError) as error:
        raise ToolkitError(f"A polygon must be an (n, 2) array of numbers: {error}") from error
    if ring.size == 0:
        return ring.reshape(0, 2)
    if ring.ndim != 2 or ring.shape[1] != 2:
        raise ToolkitError(f"A polygon must be an (n, 2) array of x and y, not one of shape {ring.shape}.")
    if len(ring) > MAX_OUTLINE_POINTS:
        raise _too_many_points()
    if not np.vdot(ring, ring) <= MAX_COORDINATE_PX**2 and not np.abs(ring).max() <= MAX_COORDINATE_PX:
        raise ToolkitError("A polygon has a point that is no number or a million pixels away: redraw it.")
    return ring


def _too_many_points() -> ToolkitError:
    return ToolkitError(f"An outline is over the limit of {MAX_OUTLINE_POINTS:,} points: simplify it.")


def _corner_count(mask: Array) -> int:
    """Of the inner pixel corners of an (H, W) mask of 0 and 1, those where its outline turns."""
    upright, level = mask[:, 1:] ^ mask[:, :-1], mask[1:] ^ mask[:-1]
    return int(np.count_nonzero((upright[1:] | upright[:-1]) & (level[:, 1:] | level[:, :-1])))


def _coco_polygon(ring: Array, size_wh: tuple[int, int]) -> list[float]:
    """A ring for pycocotools, which takes 80 bytes for each pixel of its length and crashes without them."""

    def too_long(ring: Array) -> bool:
        return cv2.arcLength(ring.astype(np.float32), True) > MAX_RING_LENGTH_PX

    if too_long(ring):
        ring = clipped_ring(ring, size_wh)
        if len(ring) < 3:
            return [0.0] * 6
        if too_long(ring):
            raise ToolkitError(
                f"A polygon is over the limit of {MAX_RING_LENGTH_PX:,} px of length: redraw it."
            )
    return ring.ravel().tolist()


@dataclass(frozen=True, eq=False)
class Outline:
    """A branch or trunk in one image: the union of `rings`, less `holes`.

    Each ring is (n, 2) x and y, with the first pixel's centre at (0.5, 0.5). A partly hidden branch has
    several. A ring of under three points is kept, and covers nothing.
    """

    rings: tuple[Array, ...]
    label: str = BRANCH
    holes: tuple[Array, ...] = ()
    score: float | None = None
    model_labelled: bool = False
    crowd: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "rings", tuple(map(_as_ring, self.rings)))
        object.__setattr__(self, "holes", tuple(map(_as_ring, self.holes)))

    @classmethod
    def from_mask(cls, mask: Array, origin_xy: tuple[float, float] = (0, 0), **fields: Any) -> "Outline":
        """Rings along the pixel edges of an (H, W) mask, so that even a 1 px twig comes back unchanged."""
        solid = np.not_equal(mask, 0, order="C").view(np.uint8)
        x, y, width, height = cv2.boundingRect(solid)
        if width == 0:
            return cls((), **fields)
        # In a doubled mask, each border pixel touches exactly one corner of the original grid.
        window = solid[y : y + height, x : x + width]
        if window.size > MAX_OUTLINE_POINTS and _corner_count(window) > MAX_OUTLINE_POINTS:
            raise _too_many_points()
        doubled = cv2.resize(window, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        rings: list[Array] = []
        holes: list[Array] = []
        for contour, links in zip(contours, tree[0], strict=True):
            corners = (contour[:, 0] + 1) // 2
            corners = corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)]
            (rings if links[3] < 0 else holes).append(corners + np.add(origin_xy, (x, y)))
        return cls(tuple(rings), holes=tuple(holes), **fields)

    @property
    def bounds_px(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom; all zero without a point."""
        points = np.concatenate([np.empty((0, 2)), *self.rings])
        if not len(points):
            return 0.0, 0.0, 0.0, 0.0
        (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return left, top, right, bottom

    @property
    def area_px(self) -> float:
        return sum(abs(ring_area_px(r)) for r in self.rings) - sum(abs(ring_area_px(h)) for h in self.holes)

    def mapped(self, move: Callable[[Array], Array]) -> "Outline":
        """The same outline with `move` applied to each (n, 2) ring."""

        def moved(rings: tuple[Array, ...]) -> tuple[Array, ...]:
            return tuple(move(ring) if len(ring) else ring for ring in rings)

        return replace(self, rings=moved(self.rings), holes=moved(self.holes))

    def window_mask(self, size_wh: tuple[int, int]) -> tuple[Array, tuple[int, int]]:
        """The bool mask inside the bounding box, cut to the image, and that window's left and top."""
        bounds = self.bounds_px
        left, top = np.clip(np.floor(bounds[:2]), 0, size_wh).astype(int).tolist()
        right, bottom = np.clip(np.ceil(bounds[2:]), 0, size_wh).astype(int).tolist()
        mask = np.zeros((bottom - top, right - left), bool)
        layers = [(ring, True) for ring in self.rings] + [(hole, False) for hole in self.holes]
        if self.holes:  # large to small, so that an island inside a hole stays
            layers.sort(key=lambda layer: -abs(ring_area_px(layer[0])))
        for ring, solid in layers:
            x0, y0 = np.maximum(np.floor(ring.min(axis=0, initial=np.inf)), (left, top))
            x1, y1 = np.minimum(np.ceil(ring.max(axis=0, initial=-np.inf)), (right, bottom))
            if len(ring) >= 3 and x1 > x0 and y1 > y0:
                width, height = int(x1 - x0), int(y1 - y0)
                rle = coco_mask.frPyObjects([_coco_polygon(ring - (x0, y0), (width, height))], height, width)
                part = mask[int(y0) - top : int(y1) - top, int(x0) - left : int(x1) - left]
                np.copyto(part, solid, where=coco_mask.decode(rle[0]).view(bool))
        return mask, (left, top)

    def mask(self, size_wh: tuple[int, int]) -> Array:
        """(H, W) bool: the pixels whose centres are inside, by COCO's rule."""
        window, (left, top) = self.window_mask(size_wh)
        mask = np.zeros(size_wh[::-1], bool)
        mask[top : top + window.shape[0], left : left + window.shape[1]] = window
        return mask

    def rle(self, size_wh: tuple[int, int]) -> dict[str, Any]:
        """The mask as COCO's compressed run lengths, ready for JSON."""
        polygons = [_coco_polygon(ring, size_wh) for ring in self.rings if len(ring) >= 3]
        if polygons and not self.holes:
            rle = coco_mask.merge(coco_mask.frPyObjects(polygons, size_wh[1], size_wh[0]))
        else:
            rle = coco_mask.encode(np.asfortranarray(self.mask(size_wh), np.uint8))
        return {"size": [size_wh[1], size_wh[0]], "counts": rle["counts"].decode()}

    def inner_point_px(self, size_wh: tuple[int, int]) -> tuple[float, float] | None:
        """A pixel centre well inside and near the middle, or None where no pixel is covered."""
        window, (left, top) = self.window_mask(size_wh)
        if not window.any():
            return None
        inset = cv2.distanceTransform(np.pad(window, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        points = np.argwhere(window)
        deep = points[inset[window] >= np.percentile(inset[window], 75)]
        row, column = deep[np.argmin(np.square(deep - points.mean(axis=0)).sum(axis=1))]
        return float(left + column + 0.5), float(top + row + 0.5)

    def to_json(self) -> dict[str, Any]:
        """Plain data with points to 0.001 px, leaving out what is not set."""
        content: dict[str, Any] = {"label": self.label, "rings": [r.round(3).tolist() for r in self.rings]}
        holes = [hole.round(3).tolist() for hole in self.holes]
        optional = {"holes": holes, "model_labelled": self.model_labelled, "crowd": self.crowd}
        content |= {key: value for key, value in optional.items() if value}
        return content if self.score is None else content | {"score": float(self.score)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Outline":
        """The reverse of `to_json`. Raises TypeError for anything else."""
        outline = cls(**content)
        if not isinstance(outline.label, str) or not isinstance(outline.score, int | float | None):
            raise TypeError("its label must be text, and its score a number")
        if outline.crowd not in (True, False) or outline.model_labelled not in (True, False):
            raise TypeError("crowd and model_labelled must be true or false")
        return outline


def outline_colour(index: int, outline: Outline) -> tuple[int, int, int]:
    return _TRUNK_COLOUR if outline.label == TRUNK else _COLOURS[index % len(_COLOURS)]


def draw_outlines(image: Array, outlines: Iterable[Outline], scale: float = 1.0, thickness: int = 1) -> None:
    """Draws on an RGB image that is `scale` times the size of the outlines' own."""
    for index, outline in enumerate(outlines):
        rings = [r for r in (*outline.rings, *outline.holes) if len(r)]
        sixteenths = [np.rint((ring * scale - 0.5) * 16).astype(np.int32) for ring in rings]
        cv2.polylines(image, sixteenths, True, outline_colour(index, outline), thickness, cv2.LINE_AA, 4)
