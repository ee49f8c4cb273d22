"""A matcher made of one cost, any aggregations, one selection and any refinements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import StereoPair
from toolkit.stereo.classical.stage import Aggregation, Band, Cost, Evidence, Refinement, Selection, Stage
from toolkit.stereo.classical.volume import build_volume, right_labels, vertex_px
from toolkit.stereo.stages import StagedMatcher, without_unseen

_BAND_BYTES = 2e9  # a larger volume is worked through in bands of rows
_PROGRAM_BYTES = 3e8
_MAP_BYTES_PER_PX = 80  # the views, the evidence and a refinement's working copies
_MIN_BAND_ROWS = 32
_MAX_STAGES = 16
Kind = TypeVar("Kind", bound=Stage)


@dataclass(frozen=True, init=False, kw_only=True)
class Recipe(StagedMatcher):
    """Each stage is given as an object, a name or {name: options}; several of a kind as a list."""

    cost: Cost
    aggregation: tuple[Aggregation, ...]
    selection: Selection
    refinement: tuple[Refinement, ...]
    memory_gb: float

    def __init__(
        self,
        cost: object = "census",
        aggregation: object = (),
        selection: object = "winner-takes-all",
        refinement: object = (),
        preprocess: str = "none",
        memory_gb: float = 4.0,
    ) -> None:
        if not isinstance(memory_gb, int | float) or not 0 < memory_gb < math.inf:
            raise ToolkitError("Give memory_gb as a positive number.")
        super().__init__(preprocess=preprocess)
        vars(self).update(
            cost=Cost.named(cost),
            aggregation=_several(Aggregation.named, aggregation),
            selection=Selection.named(selection),
            refinement=_several(Refinement.named, refinement),
            memory_gb=memory_gb,
        )

    def __call__(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        return self.refined(self.evidence(pair, range_px))

    def evidence(self, pair: StereoPair, range_px: tuple[float, float]) -> Evidence:
        """The slow part: all but the refinements."""
        return self._select(pair, *self.views(pair, range_px), range_px, pictured=False)[1]

    def refined(self, evidence: Evidence) -> Array:
        return self._refine(evidence)[-1]

    @property
    def unfilled(self) -> Self:
        """The matcher without its guesses, which distances are taken from. Absent if it makes none."""
        if not any(stage.guesses for stage in self.refinement):
            raise AttributeError("unfilled")
        return replace(self, refinement=tuple(stage for stage in self.refinement if not stage.guesses))

    def maps(
        self, pair: StereoPair, left: Array, right: Array, range_px: tuple[float, float]
    ) -> dict[str, Array]:
        """A cost or an aggregation is shown by the disparities that would win right after it."""
        winners, evidence = self._select(pair, left, right, range_px, pictured=True)
        shown = winners + self._refine(evidence)
        maps: dict[str, Array] = {}
        for done, values in zip((*self._matching, *self.refinement), shown, strict=True):
            name = f"{done.kind}-{done.name}"
            maps[f"{name}-{len(maps) + 1}" if name in maps else name] = values
        return maps

    def band_rows(self, size_hw: tuple[int, ...], count: int) -> int:
        """How many rows to match at a time over `count` disparities. Refuses a job that cannot fit."""
        import psutil

        height, width = size_hw
        working = sum(stage.bytes_per_px for stage in self._matching)
        row_bytes = width * (4 * count * self.selection.volumes + working)
        maps = 2 * len(self._matching) + len(self.refinement)
        fixed = height * width * (_MAP_BYTES_PER_PX + 4 * maps)
        allowed = self.memory_gb * 1e9 - _PROGRAM_BYTES - fixed
        fewest = height if self.selection.whole_image else min(height, 2 * self._margin + _MIN_BAND_ROWS)
        rows = max(fewest, min(height, int(min(allowed, _BAND_BYTES) / row_bytes)))
        free = psutil.virtual_memory().available
        if rows * row_bytes > min(allowed, free - fixed):
            needed = rows * row_bytes + fixed + _PROGRAM_BYTES
            raise ToolkitError(
                f"{' + '.join(stage.name for stage in self._matching)} on {width}x{height} with {count} "
                f"disparities needs {needed / 1e9:.1f} GB, but memory_gb "
                f"is {self.memory_gb:g} and {free / 1e9:.1f} GB are free. Narrow the range (--max-disparity, "
                "--nearest), scale the pair down, choose lighter stages or change the recipe's memory_gb."
            )
        return height if rows == height else rows - 2 * self._margin

    @property
    def _matching(self) -> tuple[Stage, ...]:
        return self.cost, *self.aggregation, self.selection

    @property
    def _margin(self) -> int:
        return sum(stage.reach_px for stage in self._matching)

    def _select(
        self, pair: StereoPair, left: Array, right: Array, range_px: tuple[float, float], pictured: bool
    ) -> tuple[list[Array], Evidence]:
        """The winners after each step before the selection if `pictured`, and what the selection leaves."""
        disparities = range(math.floor(range_px[0]), math.ceil(range_px[1]) + 1)
        height, rows = len(left), self.band_rows(left.shape, len(disparities))
        parts, tops = [], range(0, height, rows)
        for top in track(tops, "Matching") if len(tops) > 1 else tops:
            start = max(top - self._margin, 0)
            band = Band(left, right, pair.left, slice(start, min(top + rows + self._margin, height)))
            parts.append(self._match(band, disparities, pictured)[:, top - start :][:, :rows])
        *winners, chosen_px, vertex, right_px = np.concatenate(parts, axis=1)
        return winners, Evidence(pair.left, without_unseen(chosen_px), vertex, right_px)

    def _refine(self, evidence: Evidence) -> list[Array]:
        """The selection's map, and the one after each refinement."""
        maps = [evidence.chosen_px]
        for stage in self.refinement:
            maps.append(without_unseen(stage(maps[-1], evidence)))
        return maps

    def _match(self, band: Band, disparities: range, pictured: bool) -> Array:
        """(N, rows, W): each step's winners if `pictured`, then the three maps of `Evidence`."""
        steps = len(self._matching) - 1 if pictured else 0
        maps = np.full((steps + 3, *band.views[0].shape), np.nan, np.float32)
        volume = build_volume(band, disparities, self.cost, self.aggregation, maps[:steps] if steps else None)
        labels, volume = self.selection(volume, band)
        maps[-3], maps[-2] = labels + disparities[0], vertex_px(volume, labels)
        if any(stage.needs_right for stage in self.refinement):
            maps[-1] = right_labels(volume, disparities[0], self.selection, band) + disparities[0]
        return maps


def _several(named: Callable[[object], Kind], given: Any) -> tuple[Kind, ...]:
    listed = given if isinstance(given, Sequence) and not isinstance(given, str) else [given] if given else []
    if len(listed) > _MAX_STAGES:
        raise ToolkitError(f"A recipe takes at most {_MAX_STAGES} stages of a kind: leave some out.")
    return tuple(map(named, listed))


def read_recipe(path: Path | str) -> Recipe:
    """The matcher that a YAML file describes."""
    content, keys = files.read_yaml(Path(path)), [field.name for field in fields(Recipe)]
    if not isinstance(content, dict) or "cost" not in content or not set(content) <= set(keys):
        raise ToolkitError(f"{path} is no stereo recipe: give a cost, and no keys but {', '.join(keys)}.")
    try:
        return Recipe(**content)
    except ToolkitError as error:
        raise ToolkitError(f"{path}: {error}") from error
