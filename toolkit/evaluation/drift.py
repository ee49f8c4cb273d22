"""Fits a rig's drift on a data set's training pairs, and scores the correction on its test pairs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.console import note, track
from toolkit.base.errors import ToolkitError
from toolkit.base.threads import in_threads, started
from toolkit.camera.alignment import MAX_MISALIGNMENT_PX, PairError, misalignment_px
from toolkit.camera.probe import Matches
from toolkit.camera.realign import fit_drift, measure_rows, redrifted
from toolkit.camera.rig import StereoRig
from toolkit.datasets.references import branch_references
from toolkit.datasets.store import Dataset, StoredPair
from toolkit.positioning.locator import Locator

MIN_REFERENCE_PAIRS = 3
MAX_OFFSET_PX = 5.0
_FLOOR_PX = 0.05  # what a branch's disparity is never better than


@dataclass(frozen=True)
class Score:
    """One rig on the held-out pairs. Errors are of the measured branches that have a reference."""

    misalignment_px: float | None
    references: int
    measured: int
    bias_mm: float | None
    median_error_mm: float | None
    p95_error_mm: float | None


@dataclass(frozen=True)
class Offset:
    """The fitted disparity offset, its standard error, and the evidence behind it."""

    disparity_px: float
    sigma_px: float
    branches: int
    pairs: int

    @property
    def is_clear(self) -> bool:
        return abs(self.disparity_px) > 2 * self.sigma_px


@dataclass(frozen=True)
class Correction:
    """offset: None where too few training pairs have measured references. before, after: held out."""

    rig: StereoRig
    row_pairs: int
    offset: Offset | None
    held_out_pairs: int
    before: Score
    after: Score


def correct_rig(dataset: Dataset, rig: StereoRig | None = None) -> Correction:
    """Corrects `rig`, by default the data set's only one, from the pairs taken with it."""
    rig, pairs = _pairs_of_rig(dataset, rig)
    training = [pair for pair in pairs if pair.split != "test"]
    held_out = [pair for pair in pairs if pair.split == "test"]
    if not training:
        raise ToolkitError(f"{dataset.path} has no training pairs of this camera: add a few more pairs.")
    matches = _measure(training, rig)
    corrected = rig.with_drift(fit_drift(matches, rig))
    _refuse_unsteady(matches, rig, corrected)
    readings = in_threads(lambda pair: _readings(pair, corrected), training)
    offset = fit_offset(
        [rows for _, rows in track(readings, "Measuring references", len(training))], corrected
    )
    if offset and offset.is_clear:
        total_px = corrected.drift.disparity_px + offset.disparity_px
        if abs(total_px) > MAX_OFFSET_PX:
            raise ToolkitError(
                f"The references ask for a disparity offset of {total_px:.1f} px, which is more than drift "
                f"({MAX_OFFSET_PX:g} px): check their units and kind, and the calibration."
            )
        corrected = corrected.with_drift(replace(corrected.drift, disparity_px=total_px))
    before, after = (
        score_rig(held_out, rig, "Scoring the original"),
        score_rig(held_out, corrected, "Scoring the correction"),
    )
    _refuse_worse(before, after)
    return Correction(corrected, len(matches), offset, len(held_out), before, after)


def fit_offset(readings: Sequence[Array], rig: StereoRig) -> Offset | None:
    """The disparity that best explains each pair's readings: rows of found depth, true depth and sigma.

    Branches of one pair share the camera's pose and the tape, so the error is taken across pairs.
    """
    owner = np.repeat(np.arange(len(readings)), [len(rows) for rows in readings])
    if len(set(owner)) < MIN_REFERENCE_PAIRS:
        return None
    found_m, true_m, sigma_m = np.concatenate(readings).T
    gap_px = rig.disparity_px(found_m) - rig.disparity_px(true_m)
    sigma_px = np.hypot(sigma_m * rig.fx_px * rig.baseline_m / true_m**2, _FLOOR_PX)
    misfit = np.abs(gap_px - np.median(gap_px)) / sigma_px
    weights = (misfit <= 4.5 * max(float(np.median(misfit)), 0.67)) / sigma_px**2
    pairs = len(set(owner[weights > 0]))
    if pairs < MIN_REFERENCE_PAIRS:
        return None
    offset_px = float(np.average(gap_px, weights=weights))
    pulls = np.bincount(owner, weights * (gap_px - offset_px)) / weights.sum()
    variance = max(float(pulls @ pulls) * pairs / (pairs - 1), 1 / float(weights.sum()))
    return Offset(offset_px, variance**0.5, int((weights > 0).sum()), pairs)


def _pairs_of_rig(dataset: Dataset, given: StereoRig | None) -> tuple[StereoRig, list[StoredPair]]:
    rigs = [(pair, pair.rig) for pair in dataset.assign_splits() if pair.is_stereo and pair.rig]
    if not rigs:
        raise ToolkitError(f"{dataset.path} has no calibrated stereo pairs: add some with `bt capture`.")
    if given is None:
        candidates = [rigs[-1][1]]
    else:
        sized = [given, *given.other_sizes]
        candidates = sized + [rig.as_rectified() for rig in sized]
        if not given.size_stated:
            candidates += [
                replace(rig, size_wh=size) for rig in candidates for size in {p.size_wh for p, _ in rigs}
            ]
    groups = [[pair for pair, stored in rigs if rig.same_camera(stored)] for rig in candidates]
    rig, pairs = max(zip(candidates, groups, strict=True), key=lambda choice: len(choice[1]))
    if not pairs:
        raise ToolkitError(f"No pair of {dataset.path} was stored with this calibration: leave out --calib.")
    if len(pairs) < len(rigs):
        if given is None:
            raise ToolkitError(
                f"{dataset.path} holds pairs of several cameras or sizes: choose one with --calib, "
                f"such as {pairs[0].folder / 'rig.json'}."
            )
        note(f"Left out {len(rigs) - len(pairs)} pairs of another camera or size.")
    return rig, pairs


def _measure(pairs: Sequence[StoredPair], rig: StereoRig) -> list[Matches]:
    matches: list[Matches] = []
    faults: Counter[str] = Counter()
    measured = started(lambda pair: measure_rows(*pair.images(), rig), pairs)
    for pair, rows in track(measured, "Measuring rows", len(pairs)):
        try:
            matches.append(rows.result())
        except PairError as error:
            note(f"Left out {pair.name}. {error}")
            faults[str(error)] += 1
    if len(matches) < len(pairs) / 2:
        raise ToolkitError(f"Most training pairs cannot be measured. {faults.most_common(1)[0][0]}")
    return matches


def _refuse_unsteady(matches: Sequence[Matches], rig: StereoRig, corrected: StereoRig) -> None:
    left_px = float(np.median([misalignment_px(redrifted(m, rig.drift, corrected.drift)) for m in matches]))
    if left_px > MAX_MISALIGNMENT_PX / 2:
        raise ToolkitError(
            f"No single drift fits these pairs: {left_px:.1f} px of misalignment would remain. The "
            "calibration is another camera's, or the rig moved between shots: use pairs of one outing."
        )


def _refuse_worse(before: Score, after: Score) -> None:
    old_mm, new_mm = before.median_error_mm, after.median_error_mm
    if old_mm is not None and new_mm is not None and new_mm > 1.5 * old_mm + 2:
        raise ToolkitError(
            f"The correction would raise the median error on held-out pairs from {old_mm:.1f} to "
            f"{new_mm:.1f} mm, so it is not saved. Check the references, and use pairs of one outing."
        )


def _readings(pair: StoredPair, rig: StereoRig, views: tuple[Array, Array] | None = None) -> Array:
    """(n, 3): found depth, true depth and their joint sigma, for each measured branch with a reference."""
    references = branch_references(pair)
    if not any(references):
        return np.empty((0, 3))
    try:
        branches = Locator(rig)(*(views or pair.images()), pair.outlines("left"))
    except PairError:
        return np.empty((0, 3))
    rows = [
        (branch.distance_m, reference.distance_m, np.hypot(branch.sigma_m or 0, reference.tolerance_m))
        for branch, reference in zip(branches, references, strict=True)
        if branch.ok and reference
    ]
    return np.array(rows, float).reshape(-1, 3)


def score_rig(pairs: Sequence[StoredPair], rig: StereoRig, description: str) -> Score:
    """How well `rig` lines up these pairs and measures their branches. `description` labels the progress."""
    offsets_px, readings, references = [], [np.empty((0, 3))], 0
    for pair, views in track(in_threads(StoredPair.images, pairs), description, len(pairs)):
        references += sum(reference is not None for reference in branch_references(pair))
        readings.append(_readings(pair, rig, views))
        try:
            offsets_px.append(misalignment_px(measure_rows(*views, rig)))
        except PairError as error:
            note(f"The rows of {pair.name} cannot be scored. {error}")
    found_m, true_m, _ = np.concatenate(readings).T
    rows_px = float(np.median(offsets_px)) if offsets_px else None
    if not len(found_m):
        return Score(rows_px, references, 0, None, None, None)
    error_mm = 1000 * (found_m - true_m)
    median_mm, p95_mm = np.percentile(np.abs(error_mm), [50, 95]).tolist()
    return Score(rows_px, references, len(error_mm), float(np.median(error_mm)), median_mm, p95_mm)
