"""Runs every model on one pair."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from toolkit.annotations.outline import BRANCH
from toolkit.base.arrays import Array
from toolkit.base.console import printable
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import StereoPair, prepare_pair
from toolkit.camera.rig import Drift, zed_mini
from toolkit.datasets.stereo.entries import Entry
from toolkit.datasets.stereo.plausible import MISFIT, check_disparity
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.datasets.stereo.tubes import tube_disparity
from toolkit.evaluation.branch_errors import Row, compare
from toolkit.evaluation.measure import timed
from toolkit.evaluation.protocol import LABELS
from toolkit.evaluation.stereo.field import Field
from toolkit.evaluation.stereo.maps import Gallery
from toolkit.evaluation.stereo.monocular_check import monocular_row
from toolkit.evaluation.stereo.protocol import StereoProtocol
from toolkit.positioning.scene import Method, Scene, rectified_outline
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.stereo.classical.recipe import Recipe
from toolkit.stereo.learned import LearnedMatcher
from toolkit.stereo.matcher import Matcher
from toolkit.stereo.metrics import DisparityErrors, disparity_errors, fill_holes
from toolkit.stereo.stages import search_range_px

_WARM_UP_WH = (320, 96)


@dataclass
class Attempt:
    """One matcher on one pair.

    errors: by region: all, bg and fg, each also with _noc for non-occluded, and branch.
    unchecked_mm: each referenced branch's distance error, had `bt locate` refused nothing.
    beyond_range: how many true disparities are larger than any that it could give.
    """

    errors: dict[str, DisparityErrors] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    unchecked_mm: list[float] = field(default_factory=list)
    beyond_range: int = 0
    cpu_s: float = 0.0
    wall_s: float = 0.0
    fault: str | None = None


@dataclass
class PairScores:
    """One pair's results as plain data. `fault` says why it was left out, if it was."""

    name: str
    set_distance_m: float | None
    attempts: dict[str, Attempt] = field(default_factory=dict)
    size_wh: tuple[int, int] = (0, 0)
    from_tubes: bool = False
    gallery: dict[str, Any] | None = None
    monocular: dict[str, Any] | None = None
    fault: str | None = None

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "PairScores":
        for attempt in saved["attempts"].values():
            attempt["errors"] = {key: DisparityErrors(**sums) for key, sums in attempt["errors"].items()}
            attempt["rows"] = [Row(**row) for row in attempt["rows"]]
        attempts = {name: Attempt(**attempt) for name, attempt in saved.pop("attempts").items()}
        return cls(**saved, attempts=attempts)


@dataclass(frozen=True, eq=False)
class _Ready:
    """A matcher whose map is made already."""

    disparity_px: Array
    max_disparity_px: float | None

    def __call__(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        return self.disparity_px


class Judge:
    """Scores pair after pair. A matcher's first call, which loads its code, is not timed."""

    def __init__(self, protocol: StereoProtocol, models: Field) -> None:
        self._protocol, self._models = protocol, models
        self._warm: set[str] = set()
        for matcher in models.matchers.values():
            if protocol.max_disparity_px and isinstance(matcher, LearnedMatcher):
                matcher.limit(protocol.max_disparity_px)

    def score(self, entry: Entry, pictured: bool) -> PairScores:
        sample, scores = entry.read(), PairScores(printable(entry.name), entry.set_distance_m)
        fits, truth_px = check_disparity(sample), self._truth(sample)
        try:
            if truth_px is not None and sample.disparity_px is not None and not np.nan_to_num(truth_px).any():
                raise ToolkitError("Its true disparity has no valid pixel.")
            pair = _prepared(sample)
            if fits is False:
                raise ToolkitError(f"Here {MISFIT}")
        except ToolkitError as error:
            return replace(scores, fault=printable(str(error)))
        # A public set's calibration says nothing of how near its scenes come.
        near = sample.rig is not None and entry.layout in ("branch-toolkit", "folder")
        nearest_m = self._protocol.nearest_m if near else None
        range_px = search_range_px(pair.rig, nearest_m, self._protocol.max_disparity_px)
        scores.size_wh, scores.from_tubes = (
            sample.size_wh,
            sample.disparity_px is None and truth_px is not None,
        )
        regions = {} if truth_px is None else _regions(sample)
        maps = {}
        for name, matcher in self._models.matchers.items():
            try:
                self._warm_up(name, pair, range_px)
                (found_px, unfilled), (cpu_s, wall_s) = timed(partial(_match, matcher, pair, range_px))
                attempt = Attempt(cpu_s=float(cpu_s), wall_s=float(wall_s))
                self._measure_branches(attempt, name, scores, sample, pair, unfilled)
            except ToolkitError as error:
                scores.attempts[name] = Attempt(fault=printable(f"{entry.name}: {error}"))
                continue
            if truth_px is not None:
                reach_px = matcher.reach_px if isinstance(matcher, LearnedMatcher) else range_px[1]
                attempt.beyond_range = int(np.count_nonzero(truth_px > reach_px))
                filled_px = fill_holes(found_px)
                for region, mask in regions.items():
                    attempt.errors[region] = disparity_errors(found_px, truth_px, mask, filled_px)
            scores.attempts[name] = attempt
            if pictured:
                maps[name] = found_px
        if maps:
            scores.gallery = Gallery(sample, truth_px, maps).tiles()
            if self._models.monocular:
                scores.monocular = monocular_row(sample, truth_px, maps, self._models.monocular)
        return scores

    def _truth(self, sample: StereoSample) -> Array | None:
        truth_px = tube_disparity(sample) if sample.disparity_px is None else sample.disparity_px
        if truth_px is None or self._protocol.truth_below_px is None:
            return truth_px
        return np.where(truth_px < self._protocol.truth_below_px, truth_px, np.nan)

    def _warm_up(self, name: str, pair: StereoPair, range_px: tuple[float, float]) -> None:
        if name not in self._warm:
            self._warm.add(name)
            left, right = (
                view[: _WARM_UP_WH[1], : _WARM_UP_WH[0]].copy() for view in (pair.left, pair.right)
            )
            with contextlib.suppress(ToolkitError):
                corner = StereoPair(left, right, zed_mini(left.shape[1::-1]), pair.rows)
                self._models.matchers[name](corner, range_px)

    def _measure_branches(
        self,
        attempt: Attempt,
        name: str,
        scores: PairScores,
        sample: StereoSample,
        pair: StereoPair,
        unfilled: Callable[[], Array],
    ) -> None:
        """As `bt locate --masks` would, which takes a matcher's map without its guesses."""
        outlines = [outline for outline in sample.outlines if outline.label == BRANCH]
        if sample.rig is None or not outlines:
            return
        ready = _Ready(unfilled(), getattr(self._models.matchers[name], "max_disparity_px", None))
        fusion = self._protocol.fusion.settings
        scene = Scene(pair, TraceSettings(nearest_m=self._protocol.nearest_m))
        branches = scene.locate(outlines, Method(ready, fusion))
        for index, (outline, branch) in enumerate(zip(outlines, branches, strict=True)):
            if outline.crowd:
                continue
            reference = sample.references[index]
            fields: dict[str, Any] = compare(branch, reference)
            place = scores.name, scores.set_distance_m, LABELS, name, fusion.sampling, index + 1
            attempt.rows.append(Row(*place, "measured" if branch.ok else "refused", **fields))
            distance_m = branch.distance_m
            if distance_m is None:
                samples = scene.dense_map(ready).samples(rectified_outline(outline, pair.rig), fusion)
                distance_m = samples.distance_m
            if reference and distance_m:
                attempt.unchecked_mm.append(1000 * (distance_m - reference.distance_m))


def _match(
    matcher: Matcher, pair: StereoPair, range_px: tuple[float, float]
) -> tuple[Array, Callable[[], Array]]:
    """The map, and how to get it without its guesses. A recipe's costs are not computed again for that."""
    unfilled = getattr(matcher, "unfilled", None)
    if isinstance(matcher, Recipe) and unfilled:
        evidence = matcher.evidence(pair, range_px)
        return matcher.refined(evidence), partial(unfilled.refined, evidence)
    found_px = matcher(pair, range_px)
    return found_px, partial(unfilled, pair, range_px) if unfilled else lambda: found_px


def _prepared(sample: StereoSample) -> StereoPair:
    """Checked as every command checks a pair. A sample's views are rectified already."""
    rig = sample.rig or zed_mini(sample.size_wh)
    plain = replace(rig, lenses=None, drift=Drift(), other_sizes=())
    return replace(prepare_pair(sample.left, sample.right, plain), rig=rig)


def _regions(sample: StereoSample) -> dict[str, Array | None]:
    regions: dict[str, Array | None] = {}
    if sample.disparity_px is not None:
        regions["all"] = None
        if sample.foreground is not None:
            regions |= {"bg": ~sample.foreground, "fg": sample.foreground}
        if sample.occluded is not None:
            seen = ~sample.occluded
            regions |= {f"{key}_noc": seen if mask is None else seen & mask for key, mask in regions.items()}
    if sample.branch_mask is not None:
        regions["branch"] = sample.branch_mask
    return regions
