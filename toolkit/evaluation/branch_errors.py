"""One branch's result beside its reference. What cannot be known is None."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from toolkit.base.arrays import Array
from toolkit.datasets.records import Reference
from toolkit.positioning.branch import Branch

Outcome = Literal["measured", "refused", "missed", "false"]


@dataclass(frozen=True)
class Row:
    """One line of branches.csv. Errors are found minus true; `branch` counts labelled ones from 1.

    `false_cut` is set only where the reference knows whether the branch has a cut.
    """

    pair: str
    set_distance_m: float | None
    segmentor: str
    matcher: str | None
    method: str
    branch: int | None
    outcome: Outcome
    status: str | None = None
    distance_m: float | None = None
    sigma_mm: float | None = None
    diameter_mm: float | None = None
    reference_m: float | None = None
    reference_origin: str | None = None
    tolerance_mm: float | None = None
    error_mm: float | None = None
    axis_error_mm: float | None = None
    diameter_error_mm: float | None = None
    has_true_cut: bool = False
    false_cut: bool | None = None
    cut_error_mm: float | None = None
    cut_angle_deg: float | None = None


def compare(branch: Branch | None, reference: Reference | None) -> dict[str, object]:
    """The fields of a `Row` that follow from a result and its reference."""
    fields: dict[str, object] = {}
    if branch is not None:
        fields |= {"status": str(branch.status), "distance_m": branch.distance_m}
        fields |= {"sigma_mm": branch.sigma_m and 1000 * branch.sigma_m, "diameter_mm": branch.diameter_mm}
    if reference is None:
        return fields
    fields |= {"reference_m": reference.distance_m, "reference_origin": reference.origin}
    fields |= {"tolerance_mm": 1000 * reference.tolerance_m, "has_true_cut": reference.cut is not None}
    if branch is None or branch.distance_m is None:
        return fields
    fields["error_mm"] = 1000 * (branch.distance_m - reference.distance_m)
    if branch.diameter_mm is not None and reference.diameter_mm is not None:
        fields["diameter_error_mm"] = branch.diameter_mm - reference.diameter_mm
    if branch.axis_m is not None and len(branch.axis_m) and reference.axis_m:
        gaps_m = gaps_to_line_m(branch.axis_m, np.array(reference.axis_m))
        fields["axis_error_mm"] = 1000 * float(np.median(gaps_m))
    if branch.axis_m is not None and reference.settles_cut:
        fields["false_cut"] = branch.cut is not None and reference.cut is None
    if branch.cut and reference.cut:
        fields["cut_error_mm"] = 1000 * float(np.linalg.norm(branch.cut.point_m - reference.cut.point_m))
        fields["cut_angle_deg"] = angle_deg(branch.cut.direction, np.array(reference.cut.direction))
    return fields


def gaps_to_line_m(points_m: Array, line_m: Array) -> Array:
    """(n,) distances from points (n, 3) to the nearest place on a polyline (m, 3)."""
    steps = np.diff(line_m, axis=0, append=line_m[-1:])
    offsets = points_m[:, None] - line_m
    along = np.clip((offsets * steps).sum(axis=2) / np.maximum(np.square(steps).sum(axis=1), 1e-18), 0, 1)
    return np.linalg.norm(offsets - along[..., None] * steps, axis=2).min(axis=1)


def angle_deg(first: Array, second: Array) -> float:
    """0 to 180: a direction that points at the root is as wrong as can be."""
    return float(np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second)))
