"""Looks through a data set for damage, leaks between splits, near duplicates and broken outlines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from toolkit.annotations.outline import CLASSES, Outline, ring_area_px
from toolkit.base import console
from toolkit.base.errors import ToolkitError
from toolkit.base.threads import in_threads
from toolkit.camera.pair import prepare_pair
from toolkit.datasets.references import branch_outlines, branch_references, owners
from toolkit.datasets.similar import near_duplicates, pixel_digest
from toolkit.datasets.store import Dataset
from toolkit.datasets.stored_pair import StoredPair

FAULTS = ("damaged", "misaligned", "leak", "broken outline")
_OUTSIDE_SHARE = 0.05
_REPEAT_IOU = 0.9


@dataclass(frozen=True)
class Finding:
    """A fault makes results wrong. Anything else is worth a look."""

    kind: str
    where: str
    message: str

    @property
    def is_fault(self) -> bool:
        return self.kind in FAULTS


def check_dataset(dataset: Dataset) -> tuple[list[StoredPair], list[Finding]]:
    """The pairs that can be read, and what was found. Changes nothing."""
    pairs: list[StoredPair] = []
    findings: list[Finding] = []
    names = dataset.names()
    for _, (pair, found) in console.track(
        in_threads(partial(_checked, dataset), names), "Checking", len(names)
    ):
        pairs += [pair] if pair else []
        findings += found
    return pairs, findings + list(_check_splits(pairs))


def _checked(dataset: Dataset, name: str) -> tuple[StoredPair | None, list[Finding]]:
    findings: list[Finding] = []
    try:
        pair = dataset.pair(name)
        findings += _check_pair(pair)
    except ToolkitError as error:
        return None, [*findings, Finding("damaged", name, str(error))]
    return pair, findings


def outline_faults(outlines: Sequence[Outline], size_wh: tuple[int, int]) -> Iterator[tuple[int, str]]:
    """The index of each broken outline, and what is wrong with it."""
    bounds = np.array([outline.bounds_px for outline in outlines]).reshape(-1, 4)
    margin = _OUTSIDE_SHARE * np.array(size_wh)
    for index, outline in enumerate(outlines):
        if outline.label not in CLASSES:
            yield index, f"has the class {outline.label!r}, which is neither {' nor '.join(CLASSES)}"
        elif not outline.window_mask(size_wh)[0].any():
            yield index, "covers no pixel of the image"
        elif any(len(ring) < 3 for ring in outline.rings):
            yield index, "has a piece of under three points"
        elif (bounds[index, :2] < -margin).any() or (bounds[index, 2:] > size_wh + margin).any():
            yield index, "reaches far outside the image, as if drawn on one of another size"
        elif any(_is_twisted(Outline((ring,)), size_wh) for ring in outline.rings):
            yield index, "crosses itself"
        else:
            for other in np.flatnonzero(np.abs(bounds[:index] - bounds[index]).max(axis=1) < 8).tolist():
                first, second = outline.mask(size_wh), outlines[other].mask(size_wh)
                if (first & second).sum() > _REPEAT_IOU * (first | second).sum():
                    yield index, f"repeats outline {other + 1}"


def _is_twisted(piece: Outline, size_wh: tuple[int, int]) -> bool:
    """In a figure of eight the loops' signed areas cancel, and their pixels do not."""
    (ring,) = piece.rings
    covered_px = int(piece.window_mask(size_wh)[0].sum())
    edge_px = np.linalg.norm(ring - np.roll(ring, 1, axis=0), axis=1).sum()
    return bool(0.8 * covered_px - 0.25 * edge_px > abs(ring_area_px(ring)))


def _check_pair(pair: StoredPair) -> Iterator[Finding]:
    views = {view: pair.image(view) for view in ("left", *pair.views[1:])}
    for view, image in views.items():
        if pixel_digest(image) != pair.record.digests.get(view):
            raise ToolkitError(f"{pair.image_path(view)} changed after it was added: restore it.")
        outlines = pair.outlines(view, drafts=True) or []
        for index, fault in outline_faults(outlines, pair.size_wh):
            yield Finding("broken outline", f"{pair.name} {view}", f"Outline {index + 1} {fault}: redraw it.")
    if pair.rig is not None and pair.is_stereo:
        try:
            prepare_pair(views["left"], views["right"], pair.rig)
        except ToolkitError as error:
            yield Finding("misaligned", pair.name, str(error))
    disparity_px = pair.disparity_px()
    if disparity_px is not None and disparity_px.shape[::-1] != pair.size_wh:
        raise ToolkitError(f"{pair.folder} has a disparity map of another size than its images: restore it.")
    if (references := pair.references) and (outlines := branch_outlines(pair)):
        tied = owners(references, outlines, pair.rig)
        found = branch_references(pair)
        for reference, owner in zip(references, tied, strict=True):
            if owner is None or found[owner] is None:
                message = (
                    "The reference at ({:.0f}, {:.0f}) has no branch outline to itself, so it is not used."
                )
                yield Finding("loose reference", pair.name, message.format(*reference.at_px))


def _check_splits(pairs: Sequence[StoredPair]) -> Iterator[Finding]:
    groups: dict[str, list[StoredPair]] = defaultdict(list)
    for pair in pairs:
        if pair.record.group and pair.split:
            groups[pair.record.group].append(pair)
    for group, members in groups.items():
        if len(examples := {pair.split: pair.name for pair in members}) > 1:
            where = ", ".join(f"{name} ({split})" for split, name in examples.items())
            yield Finding("leak", where, f"Group {group!r} lies in several splits: keep the pairs of one.")
    for first, second in ((pairs[i], pairs[j]) for i, j in near_duplicates(pairs)):
        if first.split and second.split and first.split != second.split:
            where = f"{first.name} ({first.split}), {second.name} ({second.split})"
            yield Finding("leak", where, "One scene lies in two splits: delete the folder of one pair.")
        elif first.record.group is None or first.record.group != second.record.group:
            yield Finding("near duplicate", f"{first.name}, {second.name}", "These show the same: label one.")
