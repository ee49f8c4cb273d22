"""Opens any set of stereo pairs, and gives each pair a split that stays."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import Path
from typing import overload

from toolkit.base import defaults
from toolkit.base.errors import ToolkitError
from toolkit.datasets.embedded import embedded_path, resolve_dataset
from toolkit.datasets.records import SPLITS, Split, SplitRule
from toolkit.datasets.splits import splits_named
from toolkit.datasets.stereo.entries import Entry, FileEntry, StoredEntry
from toolkit.datasets.stereo.layouts import find_entries
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.datasets.store import Dataset

SIMULATED = "simulated"
_KITTI = "https://www.cvlibs.net/datasets/kitti"
# A name stands for a folder of that name under datasets/.
PUBLIC_SETS = {
    "sceneflow": "the RGB images and disparity archives of "
    "https://lmb.informatik.uni-freiburg.de/resources/datasets/SceneFlowDatasets.en.html",
    "kitti2012": f"data_stereo_flow.zip from {_KITTI}/eval_stereo_flow.php?benchmark=stereo",
    "kitti2015": f"data_scene_flow.zip from {_KITTI}/eval_scene_flow.php?benchmark=stereo",
    "middlebury": "the images and ground truth of https://vision.middlebury.edu/stereo/data",
    "eth3d": "two_view_training.7z and two_view_training_gt.7z from https://www.eth3d.net/datasets",
}
_SCENE_FLOW_VAL = 0.02  # a tenth would be thousands of pairs


@dataclass(frozen=True)
class StereoSet(Sequence[StereoSample]):
    """Samples that are read when they are asked for. `dataset` is set where the folder is one of ours."""

    path: Path
    entries: tuple[Entry, ...]
    splits: tuple[Split, ...]
    dataset: Dataset | None = None

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> StereoSample: ...
    @overload
    def __getitem__(self, index: slice) -> StereoSet: ...
    def __getitem__(self, index: int | slice) -> StereoSample | StereoSet:
        return (
            self.subset(range(len(self))[index]) if isinstance(index, slice) else self.entries[index].read()
        )

    def __reduce__(self) -> tuple[object, ...]:
        """For a loader's worker processes, which need no data set's lock."""
        return StereoSet, (self.path, self.entries, self.splits)

    def subset(self, indices: Sequence[int]) -> StereoSet:
        entries, splits = tuple(self.entries[i] for i in indices), tuple(self.splits[i] for i in indices)
        return replace(self, entries=entries, splits=splits)

    def of_split(self, split: str) -> StereoSet:
        return self.subset([index for index, own in enumerate(self.splits) if split in (own, "all")])

    def with_disparity(self) -> StereoSet:
        """The pairs that have a true disparity map."""
        return self.subset([index for index, entry in enumerate(self.entries) if entry.has_disparity])

    def fingerprint(self) -> str:
        """Of a whole set. It changes with the pairs, not with the folder's place."""
        if self.dataset is not None:
            return self.dataset.fingerprint()
        files = [
            (e.name, e.scale, [path.stat().st_size for path in (e.left, e.right, e.disparity) if path])
            for e in self.entries
            if isinstance(e, FileEntry)
        ]
        return hashlib.sha256(ascii(files).encode()).hexdigest()[:16]


def open_stereo_set(
    source: Path | str | None, split: str = "all", disparity_scale: float | None = None
) -> StereoSet:
    """The pairs of one split, which may be none, or of all.

    `source` is a folder, a name in `PUBLIC_SETS`, "simulated", or None for the default data set.
    `disparity_scale` divides the stored values of a folder's maps, in place of the layout's own scale.
    """
    return open_whole_set(source, splits_named(split), disparity_scale).of_split(split)


def open_whole_set(
    source: Path | str | None, needed: Sequence[str] = SPLITS, disparity_scale: float | None = None
) -> StereoSet:
    """All pairs of a set. Of the simulated one, only the `needed` splits are sure to have been made."""
    if disparity_scale is not None and not (isfinite(disparity_scale) and disparity_scale):
        raise ToolkitError(f"A disparity scale cannot be {disparity_scale}: give one such as 256.")
    path = None if source is None else locate_set(source)
    if path is None or path == embedded_path() or Dataset.exists(path):
        if disparity_scale is not None:
            raise ToolkitError("Our data sets hold disparity in pixels: leave out --disparity-scale.")
        dataset = resolve_dataset(path, needed)
        pairs = [pair for pair in dataset.assign_splits() if pair.is_stereo]
        splits = tuple(pair.split or "train" for pair in pairs)
        return StereoSet(dataset.path, tuple(map(StoredEntry, pairs)), splits, dataset)
    entries = find_entries(path.resolve())
    if not entries:
        raise ToolkitError(
            f"{path} holds no stereo pairs in a known layout (Scene Flow, KITTI, Middlebury, ETH3D, a data "
            f"set of ours, or left and right images). {_where_to_get(path)}"
        )
    if disparity_scale is not None:
        entries = [replace(entry, scale=disparity_scale) for entry in entries]
    return StereoSet(path, tuple(entries), _choose_splits(entries))


def locate_set(source: Path | str) -> Path:
    """The folder that a path or a name means."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise ToolkitError(f"{path} is a file: give the set's folder, unpacked if this is an archive.")
    if str(source) == SIMULATED or path.resolve() == embedded_path().resolve():
        return embedded_path()
    if (name := _plain(str(source))) in PUBLIC_SETS:
        path = defaults.DATASET.parent / name
        if path.is_dir():
            return path
    raise ToolkitError(f"{path} does not exist. {_where_to_get(path)}")


def _plain(name: str) -> str:
    return name.lower().translate(str.maketrans("", "", "-_ "))


def _where_to_get(path: Path) -> str:
    plain = _plain("/".join(path.parts[-2:]))
    names = [name for name in PUBLIC_SETS if name in plain]
    names = names or [name for name in PUBLIC_SETS if name[:5] in plain]
    if not names:
        return f"Check the path, or give one of these names: {', '.join((*PUBLIC_SETS, SIMULATED))}."
    return f"Download {', or '.join(PUBLIC_SETS[name] for name in names)} and unpack it there."


def _choose_splits(entries: Sequence[FileEntry]) -> tuple[Split, ...]:
    """By a hash of the scene's name alone, so that no other pair, and no choice of root, moves it.

    A set too small to have a training or validation scene that way takes its lowest for each. Validation
    only ever takes from training.
    """
    rule = SplitRule()
    draws = {e.scene: hashlib.sha256(ascii(e.scene).encode()).digest() for e in entries}

    def split_of(entry: FileEntry) -> Split:
        draw = int.from_bytes(draws[entry.scene][:4]) / 2**32
        if "train" not in entry.splits or ("test" in entry.splits and draw >= 1 - rule.test):
            return "test"
        return "val" if draw < (rule.val if "test" in entry.splits else _SCENE_FLOW_VAL) else "train"

    splits = [split_of(entry) for entry in entries]

    def lend(wanted: Split, givers: Sequence[Split], spare: int) -> None:
        free = [i for i, entry in enumerate(entries) if splits[i] in givers and wanted in entry.splits]
        scenes = sorted({entries[index].scene for index in free}, key=draws.__getitem__)
        if wanted not in splits and len(scenes) > spare:
            for index in free:
                if entries[index].scene == scenes[0]:
                    splits[index] = wanted

    lend("train", ("val", "test"), spare=0)
    lend("val", ("train",), spare=1)
    return tuple(splits)
