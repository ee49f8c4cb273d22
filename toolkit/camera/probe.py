"""A sparse, sub-pixel matcher that measures a nearly rectified pair in about a millisecond.

In a few strips of the shrunken views, the best-textured patch of each cell is searched for over both
signs of disparity and a few rows, then refined at full size by Lucas-Kanade.
"""

from dataclasses import dataclass, replace

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.camera.rows import RowOffset, fit_rows

_WIDE, _HIGH = 12, 8  # a patch in the shrunken views
_ROW_REACH_PX = 4
_SLACK_PX = 4  # how far refinement may move a match
_MIN_TEXTURE = 0.35  # mean squared grey step along a patch's weaker direction
_MIN_COARSE, _MIN_FINE, _MIN_REPEATED = 0.7, 0.85, 0.95  # correlations
_TRIED, _REPEATED, _MATCHED = 1, 2, 3


@dataclass(frozen=True)
class Matches:
    """Corresponding pixels (n, 2) of two views, with the relative precision (n,) of their rows.

    tried: the textured places that were searched for. repeated: those with several good partners.
    """

    left_px: Array
    right_px: Array
    weights: Array
    tried: int
    repeated: int = 0

    def __len__(self) -> int:
        return len(self.left_px)

    def where(self, chosen: Array) -> "Matches":
        return replace(
            self, left_px=self.left_px[chosen], right_px=self.right_px[chosen], weights=self.weights[chosen]
        )

    def fit_rows(self, size_wh: tuple[int, int]) -> RowOffset:
        return fit_rows(self.left_px, self.row_offset_px, size_wh, self.weights)

    @property
    def disparity_px(self) -> Array:
        return self.left_px[:, 0] - self.right_px[:, 0]

    @property
    def row_offset_px(self) -> Array:
        return self.right_px[:, 1] - self.left_px[:, 1]


def probe(left: Array, right: Array, dense: bool = False, fine: bool = False) -> Matches:
    """Matches of two (H, W, 3) uint8 views.

    dense: tries the whole image, at ten times the cost. fine: searches at full size, for tiny grain.
    """
    height, width = left.shape[:2]
    shrink = 1 if fine else max(1, min(round(width / 440), round(height / 120)))
    strips, cells = (height // (_HIGH * shrink), width // (_WIDE * shrink)) if dense else (11, 12)
    found = np.zeros((strips * cells, 6))
    _probe(_rows(left), _rows(right), shrink, strips, cells, found)
    state = found[:, 0]
    matched = found[state == _MATCHED]
    tried, repeated = int((state >= _TRIED).sum()), int((state == _REPEATED).sum())
    return Matches(matched[:, 1:3], matched[:, 3:5], matched[:, 5], tried, repeated)


def _rows(image: Array) -> Array:
    """(H, 3 W), contiguous and read-only: numba compiles once for each layout and writability."""
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    rows.flags.writeable = False
    return rows


@kernel
def _probe(left: Array, right: Array, shrink: int, strips: int, cells: int, found: Array) -> None:
    """Fills a row of `found` for each cell: state, left x and y, right x and y, precision."""
    reach = max(1, _ROW_REACH_PX // shrink)
    height, width = left.shape[0] // shrink, left.shape[1] // 3 // shrink
    spare = height - _HIGH - 2 * reach
    if spare < 0 or width < 2 * _WIDE:
        return
    near = np.empty((_HIGH, width), np.float32)
    far = np.empty((_HIGH + 2 * reach, width), np.float32)
    places = width - _WIDE + 1
    scale = np.empty((2 * reach + 1, places), np.float32)
    scores = np.empty((2 * reach + 1, places), np.float32)
    half = min(max(3 * shrink, 7), 12)
    template = np.empty((2 * half + 2, 2 * half + 2), np.float32)
    window = np.empty((2 * (half + _SLACK_PX) + 1, 2 * (half + _SLACK_PX) + 1), np.float32)
    for strip in range(strips):
        top = int((strip + 0.5) / strips * spare)
        _shrink(left, (top + reach) * shrink, shrink, near)
        _shrink(right, top * shrink, shrink, far)
        texture = _texture(near)
        _inverse_spread(far, scale)
        for cell in range(cells):
            first, last = cell * places // cells, (cell + 1) * places // cells
            if last == first:
                continue
            x = first + _peak(texture[first:last])
            if texture[x] < _MIN_TEXTURE:
                continue
            out = found[strip * cells + cell]
            state, dx, dy = _search(near, far, scale, scores, x)
            out[0] = state
            if state != _MATCHED:
                continue
            dx, dy = dx * shrink, (dy - reach) * shrink
            x0, y0 = (x + _WIDE // 2) * shrink - half, (top + reach + _HIGH // 2) * shrink - half
            whole_x, whole_y = round(dx), round(dy)
            out[0] = _TRIED
            if not _cut(left, x0 - 1, y0 - 1, template):
                continue
            if not _cut(right, x0 + whole_x - _SLACK_PX, y0 + whole_y - _SLACK_PX, window):
                continue
            dx, dy, precision = _refine(template, window, dx - whole_x, dy - whole_y)
            if precision > 0:
                out[0], out[1], out[2] = _MATCHED, x0 + half - 0.5, y0 + half - 0.5
                out[3], out[4], out[5] = out[1] + whole_x + dx, out[2] + whole_y + dy, precision


@kernel
def _shrink(image: Array, top: int, shrink: int, out: Array) -> None:
    """Block means of the green channel from row `top` on, less mid grey."""
    total = np.empty(image.shape[1], np.uint16)
    share = np.float32(1 / shrink**2)
    for y in range(out.shape[0]):
        for i in range(len(total)):
            total[i] = 0
        for k in range(shrink):
            row = image[top + y * shrink + k]
            for i in range(len(row)):
                total[i] += row[i]
        green, at = total[1:], np.uint64(0)
        for x in range(out.shape[1]):
            block = 0
            for _ in range(shrink):
                block += green[at]
                at += np.uint64(3)
            out[y, x] = np.float32(block) * share - np.float32(128)


@kernel
def _box(values: Array, length: int) -> Array:
    """Sums of every `length` neighbours."""
    sums = _zeros(len(values) - length + 1)
    for k in range(length):
        shifted = values[k:]
        for x in range(len(sums)):
            sums[x] += shifted[x]
    return sums


@kernel
def _texture(strip: Array) -> Array:
    """For each patch, the smaller eigenvalue of its structure tensor."""
    steps = strip.shape[1] - 1
    xx, xy, yy = _zeros(steps), _zeros(steps), _zeros(steps)
    for y in range(_HIGH - 1):
        upper, lower = strip[y], strip[y + 1]
        for x in range(steps):
            rising, falling = upper[x + 1] - lower[x], lower[x + 1] - upper[x]
            gx, gy = falling + rising, falling - rising
            xx[x] += gx * gx
            xy[x] += gx * gy
            yy[x] += gy * gy
    a, b, c = _box(xx, _WIDE - 1), _box(xy, _WIDE - 1), _box(yy, _WIDE - 1)
    for x in range(len(a)):
        gap = np.sqrt((a[x] - c[x]) * (a[x] - c[x]) + np.float32(4) * b[x] * b[x])
        a[x] = (a[x] + c[x] - gap) * np.float32(1 / (8 * (_WIDE - 1) * (_HIGH - 1)))
    return a


@kernel
def _inverse_spread(strip: Array, out: Array) -> None:
    """For each patch, one over the norm of its deviation from its mean."""
    for shift in range(out.shape[0]):
        plain, squared = _zeros(strip.shape[1]), _zeros(strip.shape[1])
        for y in range(_HIGH):
            row = strip[shift + y]
            for x in range(len(row)):
                plain[x] += row[x]
                squared[x] += row[x] * row[x]
        sums, squares, line = _box(plain, _WIDE), _box(squared, _WIDE), out[shift]
        for x in range(len(line)):
            spread = squares[x] - sums[x] * sums[x] * np.float32(1 / (_WIDE * _HIGH))
            line[x] = np.float32(1) / np.sqrt(max(spread, np.float32(_WIDE * _HIGH / 16)))


@kernel
def _search(near: Array, far: Array, scale: Array, scores: Array, x: int) -> tuple[int, float, float]:
    """The state, x shift and row in `far` of the patch at `x` in `near`, by ZNCC."""
    span = near.shape[1] // 3
    first, last = max(x - span, 0), min(x + span + 1, scale.shape[1])
    patch = _zeros(_HIGH * _WIDE)
    for i in range(len(patch)):
        patch[i] = near[i // _WIDE, x + i % _WIDE]
    _centre(patch)
    unit = np.float32(1 / np.sqrt(_dot(patch, patch)))
    count = last - first
    peaks = _zeros(count)
    for shift in range(scale.shape[0]):
        line, weight = scores[shift, :count], scale[shift, first:last]
        for i in range(count):
            line[i] = 0
        for y in range(_HIGH):
            row, p = far[shift + y, first:], patch[y * _WIDE :]
            for i in range(count):
                total = line[i]
                for k in range(_WIDE):
                    total += p[k] * row[i + k]
                line[i] = total
        for i in range(count):
            line[i] *= weight[i] * unit
            peaks[i] = max(peaks[i], line[i])
    at = _peak(peaks)
    best = peaks[at]
    if best < _MIN_COARSE:
        return _TRIED, 0.0, 0.0
    column = _zeros(len(scores))
    for shift in range(len(column)):
        column[shift] = scores[shift, at]
    shift = _peak(column)
    dx = float(first + at - x) + _vertex(scores[shift, :count], at)
    dy = float(shift) + _vertex(column, shift)
    for i in range(max(at - 2, 0), min(at + 3, count)):
        peaks[i] = 0
    if 1 - peaks[_peak(peaks)] < 1.5 * (1 - best) + 0.01:
        return (_REPEATED if best > _MIN_REPEATED else _TRIED), 0.0, 0.0
    return _MATCHED, dx, dy


@kernel
def _zeros(count: int) -> Array:
    """This and `_peak` compile several times faster than NumPy's own."""
    values = np.empty(count, np.float32)
    for i in range(count):
        values[i] = 0
    return values


@kernel
def _peak(values: Array) -> int:
    at, best = 0, values[0]
    for i in range(len(values)):
        if values[i] > best:
            at, best = i, values[i]
    return at


@kernel
def _vertex(values: Array, at: int) -> float:
    """How far beside `at` the parabola through a maximum and its neighbours peaks."""
    if at == 0 or at == len(values) - 1:
        return 0.0
    return 0.5 * (values[at + 1] - values[at - 1]) / (2 * values[at] - values[at - 1] - values[at + 1] + 1e-6)


@kernel
def _cut(image: Array, x0: int, y0: int, out: Array) -> bool:
    """Green at (x0, y0), blurred 3 x 3 so that interpolation is unbiased. False if off the image."""
    side = out.shape[0]
    if min(x0, y0) < 1 or y0 + side >= image.shape[0] or 3 * (x0 + side) >= image.shape[1]:
        return False
    green = np.empty((side + 2, side + 2), np.float32)
    for y in range(side + 2):
        row = image[y0 - 1 + y, 3 * x0 - 2 :]
        for x in range(side + 2):
            green[y, x] = row[3 * x]
    column = _zeros(side + 2)
    for y in range(side):
        for x in range(side + 2):
            column[x] = green[y, x] + green[y + 1, x] + green[y + 1, x] + green[y + 2, x]
        for x in range(side):
            out[y, x] = (column[x] + column[x + 1] + column[x + 1] + column[x + 2]) * np.float32(1 / 16)
    return True


@kernel
def _dot(a: Array, b: Array) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(total)


@kernel
def _centre(values: Array) -> None:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    mean = total / np.float32(len(values))
    for i in range(len(values)):
        values[i] -= mean


@kernel
def _refine(template: Array, window: Array, dx: float, dy: float) -> tuple[float, float, float]:
    """The shift of `template` from the middle of `window`, and its y's precision (0 for no match)."""
    side = template.shape[0] - 2
    work = np.empty((4, side * side), np.float32)
    grey, gx, gy, seen = work[0], work[1], work[2], work[3]
    for y in range(side):
        for x in range(side):
            grey[y * side + x] = template[y + 1, x + 1]
            gx[y * side + x] = (template[y + 1, x + 2] - template[y + 1, x]) * np.float32(0.5)
            gy[y * side + x] = (template[y + 2, x + 1] - template[y, x + 1]) * np.float32(0.5)
    for k in range(3):
        _centre(work[k])
    energy, along_x, along_y = _dot(grey, grey) + 1e-6, _dot(gx, grey), _dot(gy, grey)
    xx = _dot(gx, gx) - along_x * along_x / energy
    xy = _dot(gx, gy) - along_x * along_y / energy
    yy = _dot(gy, gy) - along_y * along_y / energy
    determinant = xx * yy - xy * xy
    if determinant < 1:
        return 0.0, 0.0, 0.0
    for _ in range(10):
        if not max(abs(dx), abs(dy)) < _SLACK_PX:
            break
        x0, y0 = int(dx + _SLACK_PX), int(dy + _SLACK_PX)
        u, v = np.float32(dx + _SLACK_PX - x0), np.float32(dy + _SLACK_PX - y0)
        for y in range(side):
            upper, lower, line = window[y0 + y, x0:], window[y0 + y + 1, x0:], seen[y * side :]
            for x in range(side):
                above = upper[x] + u * (upper[x + 1] - upper[x])
                line[x] = above + v * (lower[x] + u * (lower[x + 1] - lower[x]) - above)
        _centre(seen)
        shared, spread = _dot(seen, grey), _dot(seen, seen) + 1e-6
        if shared <= 0:
            break
        gain = np.sqrt(energy / spread)
        bx = gain * (_dot(gx, seen) - along_x * shared / energy)
        by = gain * (_dot(gy, seen) - along_y * shared / energy)
        step_x, step_y = (yy * bx - xy * by) / determinant, (xx * by - xy * bx) / determinant
        dx, dy = dx - step_x, dy - step_y
        if abs(step_x) + abs(step_y) < 0.03:
            correlation = shared / np.sqrt(energy * spread)
            if correlation < _MIN_FINE:
                break
            # Blur and depth edges make neighbouring residuals alike: some 16 pixels count as one.
            variance = 32 * (1 - correlation) * energy / side**2 * xx / determinant
            return dx, dy, 1 / (variance + 0.03**2)
    return 0.0, 0.0, 0.0
