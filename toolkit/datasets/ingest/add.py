"""Adds folders of pairs, side-by-side frames, single views or whole data sets to a data set."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from toolkit.annotations.classes import ClassMap
from toolkit.annotations.labelset import LabelledImage
from toolkit.annotations.names import parts_of, stem_of
from toolkit.annotations.outline import Outline
from toolkit.base import console, images
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.threads import started
from toolkit.camera.calibration import read_calibration
from toolkit.camera.formats.native import rig_to_json
from toolkit.camera.pair import prepare_pair, read_views
from toolkit.camera.rig import StereoRig
from toolkit.datasets.ingest import companions, layout
from toolkit.datasets.ingest.labels import image_file, split_frame_outlines
from toolkit.datasets.ingest.layout import Shot
from toolkit.datasets.records import VIEWS, View
from toolkit.datasets.similar import pixel_digest
from toolkit.datasets.store import Dataset
from toolkit.datasets.stored_pair import StoredPair
from toolkit.datasets.tally import Tally, is_replaceable, same_outlines

_FRAME_ASPECT = 2.4  # wider than any one view of a camera, and narrower than two


@dataclass(frozen=True)
class AddSettings:
    """The options of `bt dataset add`."""

    calib: Path | None = None
    rectified: bool = False
    single: bool = False
    set_distance_m: float | None = None
    group: str | None = None
    split: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    class_map: ClassMap = field(default_factory=dict)
    disparity_scale: float | None = None
    update: bool = False


class Adder:
    """Adds what is sound and tallies what is not. The data set is made when its first pair is."""

    def __init__(self, path: Path, settings: AddSettings) -> None:
        self.tally = Tally()
        self._path, self._settings = path, settings
        self._groups: dict[Path, str] = {}  # of single views
        self._read_rig = lru_cache(maxsize=16)(read_calibration)
        if settings.calib is not None:
            self._read_rig(settings.calib)
        Dataset.check_place(path)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.create(self._path)

    def add_folders(self, folders: Sequence[Path]) -> None:
        """Folders of one parent are taken together. Two whose names pair nothing are left, then right."""
        found = {folder: layout.find_images(folder) for folder in folders}
        if empty := [folder for folder, paths in found.items() if not paths]:
            raise ToolkitError(
                f"{empty[0]} holds no images ({', '.join(images.IMAGE_SUFFIXES)}): check the path."
            )
        together = found
        if len(found) > 1 and len({folder.parent for folder in found}) == 1:
            together = {folders[0].parent: [path for paths in found.values() for path in paths]}
        shots = {root: self._shots(root, paths) for root, paths in together.items()}
        if len(found) == 2 and all(map(self._unpaired, shots.values())):
            left, right = ([_absolute(path) for path in paths] for paths in found.values())
            root = layout.common_folder(left + right)
            layout.check_sides(root, left[0], right[0])
            shots = {root: layout.match_folders(left, right)}
        for root, in_root in shots.items():
            self._add_shots(root, in_root)

    def _unpaired(self, shots: Sequence[Shot]) -> bool:
        """Whether these are views whose names pair none of them, so that only their order can."""
        return not (self._settings.single or any(shot.right for shot in shots) or _is_frame(shots[0].left))

    def add_images(self, paths: Sequence[Path]) -> None:
        """Adds files that were named one by one. Two that are no frames are a left and a right view."""
        if not paths:
            return
        paths = [_absolute(path) for path in paths]
        root = layout.common_folder(paths)
        shots = self._shots(root, paths)
        if len(paths) == 2 and self._unpaired(shots):
            layout.check_sides(root, *paths)
            shots = [Shot(shots[0].name, *paths)]
        self._add_shots(root, shots)

    def _shots(self, root: Path, paths: Sequence[Path]) -> list[Shot]:
        if self._settings.single:
            self._groups = layout.stereo_groups(paths)
            return [layout.lone_shot(root, path) for path in paths]
        return layout.match_views(root, paths)

    def _add_shots(self, root: Path, shots: Sequence[Shot]) -> None:
        for shot, reading in console.track(started(self._read, shots), "Adding", len(shots)):
            self.tally.attempt(shot.left, partial(self._add_shot, root, shot, reading))

    def _read(self, shot: Shot) -> Sequence[Array]:
        return (images.read_image(shot.left),) if self._settings.single else read_views(shot.left, shot.right)

    def add_labelled(self, labelled: Sequence[LabelledImage]) -> None:
        """Adds a label export's images as single views. Its splits are kept if it has several."""
        keep_splits = len({image.split for image in labelled}) > 1
        self._groups = layout.stereo_groups([i.path for i in labelled if i.path and not keep_splits])
        for image in console.track(labelled, "Adding"):
            self.tally.attempt(image.name, lambda: self._add_labelled(image, keep_splits))  # noqa: B023

    def add_dataset(self, other: Dataset) -> None:
        """Copies another data set's pairs with all that they hold, splits included."""
        for pair in console.track(other.pairs(), "Adding"):
            self.tally.attempt(pair.folder, lambda: self._copy(pair))  # noqa: B023

    def _find(self, digests: Sequence[str]) -> StoredPair | None:
        return self.dataset.find(digests) if Dataset.exists(self._path) else None

    def _store(
        self, left: Array | Path, right: Array | Path | None, rig: StereoRig | None, **found: Any
    ) -> str:
        """Stores a pair; what the user stated outranks what was found."""
        given = {key: getattr(self._settings, key) for key in ("set_distance_m", "group", "split")}
        if isinstance(left, Path) and right is None:
            found.setdefault("group", self._groups.get(left.absolute()))
        found["tags"] = {**found.get("tags", {}), **self._settings.tags}
        self.dataset.add(left, right, rig, **found | {k: v for k, v in given.items() if v is not None})
        return "added"

    def _add_shot(self, root: Path, shot: Shot, reading: Future[Sequence[Array]]) -> str:
        is_frame = shot.right is None and not self._settings.single
        if is_frame:
            self._check_frame(root, shot.left)
        pixels = reading.result()
        size_wh = pixels[0].shape[1], pixels[0].shape[0]
        paths = dict(zip(VIEWS[: len(pixels)], (shot.left, shot.right or shot.left), strict=False))
        if is_frame:
            drawn = self._outlines_beside(shot.left, (2 * size_wh[0], size_wh[1]))
            outlines = {} if drawn is None else split_frame_outlines(drawn, size_wh[0])
        else:
            outlines = {
                v: o for v, p in paths.items() if (o := self._outlines_beside(p, size_wh)) is not None
            }
        rig = None if self._settings.single else self._rig(root, shot.left)
        if known := self._find([pixel_digest(view) for view in pixels]):
            return self._revisit(known, pixels, rig, outlines)
        disparity = None if self._settings.single else companions.find_disparity(shot.left)
        if rig is not None:
            prepare_pair(pixels[0], pixels[1], rig)
        elif not self._settings.single and disparity is None:
            raise ToolkitError("no calibration lies beside it. Give the camera's file with --calib.")
        truth = companions.read_truth(shot.left) if "left" in outlines else None
        left, right = pixels if is_frame else (shot.left, shot.right)
        return self._store(
            left,
            right,
            rig,
            name=shot.name,
            decoded=pixels,
            set_distance_m=(truth and truth.nominal_m) or layout.stated_distance_m(root, shot.left),
            outlines=outlines,
            references=truth.references(outlines["left"], size_wh) if truth else (),
            disparity_px=disparity and companions.read_disparity(disparity, self._settings.disparity_scale),
            layers=companions.read_layers(shot.left),
            sources={
                view: f"{root.resolve().name}/{p.relative_to(root).as_posix()}" for view, p in paths.items()
            },
        )

    def _check_frame(self, root: Path, path: Path) -> None:
        side = layout.missing_side(root, path)
        if not _is_frame(path):
            raise ToolkitError(
                f"it has no {side} view of the same name. Add that, or remove this one. For single "
                "views, give --single, or their label file as the source."
                if side
                else "it is in no pair and is no side-by-side frame. Put left and right into the names of "
                "the files or folders, or give the left and the right folder in that order. For single "
                "views, give --single, or their label file as the source."
            )

    def _rig(self, root: Path, left: Path) -> StereoRig | None:
        path = self._settings.calib or companions.find_calibration(root, left)
        if path is None:
            return None
        rig = self._read_rig(path)
        return rig.as_rectified() if self._settings.rectified else rig

    def _outlines_beside(self, image: Path, size_wh: tuple[int, int]) -> list[Outline] | None:
        return companions.read_outlines_beside(image, size_wh, self._settings.class_map, self.tally.notes)

    def _revisit(
        self,
        pair: StoredPair,
        pixels: Sequence[Array],
        rig: StereoRig | None,
        outlines: Mapping[View, list[Outline]],
    ) -> str:
        """A pair that is there gains the outlines it lacks, and with `update` a new rig and set distance."""
        outcome, distance_m = "already there", self._settings.set_distance_m
        new_rig = None
        if rig is not None and (pair.rig is None or not _same_rig(rig, pair.rig)):
            try:
                new_rig = prepare_pair(pixels[0], pixels[1], rig).rig
            except ToolkitError:
                if self._settings.update:
                    raise
        if new_rig is not None or distance_m not in (None, pair.set_distance_m):
            if not self._settings.update:
                what = "set distance" if new_rig is None else "calibration"
                raise ToolkitError(f"it is stored already, with another {what}. --update replaces that.")
            if new_rig is not None:
                self.dataset.set_rig(pair, new_rig)
            if distance_m is not None:
                self.dataset.set_distance(pair, distance_m)
            outcome = "updated"
        with self.dataset.locked():
            for view, drawn in outlines.items():
                stored = pair.outlines(view, drafts=True)
                if same_outlines(stored, drawn):
                    continue
                if is_replaceable(stored):
                    self.dataset.set_outlines(pair, view, drawn)
                    outcome = "updated"
                else:
                    why = "keeps its stored outlines; `bt annotate import --overwrite` takes the file's"
                    self.tally.notes.append(f"{pair.name} {view}: {why}")
        return outcome

    def _add_labelled(self, image: LabelledImage, keep_split: bool) -> str:
        with image_file(image) as path:
            if path is None:
                raise ToolkitError("its image was not found. Give the folder with --images.")
            pixels = images.read_image(path)
            if known := self._find([pixel_digest(pixels)]):
                return self._revisit(known, [], None, {"left": image.outlines})
            return self._store(
                path,
                None,
                None,
                decoded=[pixels],
                name=stem_of(parts_of(image.name)[-1]),
                split=image.split if keep_split else None,
                outlines={"left": image.outlines},
                sources={"left": "/".join(parts_of(image.name)[-3:])},
            )

    def _copy(self, pair: StoredPair) -> str:
        outlines = {v: o for v in pair.views if (o := pair.outlines(v, drafts=True)) is not None}
        if known := self._find([pair.record.digests[view] for view in pair.views]):
            return self._revisit(known, [], None, outlines)
        return self._store(
            pair.image_path("left"),
            pair.image_path("right") if pair.is_stereo else None,
            pair.rig,
            name=pair.name,
            outlines=outlines,
            references=pair.references,
            disparity_px=pair.disparity_px(),
            layers={path.stem: pair.layer(path.stem) for path in pair.folder.glob("layers/*.png")},
            **pair.record.model_dump(
                include={"set_distance_m", "group", "split", "tags", "capture", "sources"}
            ),
        )


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (keeps the names of links)


def _is_frame(path: Path) -> bool:
    width, height = images.image_size_wh(path)
    return width >= _FRAME_ASPECT * height


def _same_rig(given: StereoRig, stored: StereoRig) -> bool:
    try:
        return rig_to_json(given.for_size(stored.size_wh)) == rig_to_json(stored)
    except ToolkitError:
        return False
