"""Where training pairs come from: stereo sets, folders of triplets and the simulator."""

import contextlib
import hashlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from toolkit.base.arrays import spread
from toolkit.base.errors import ToolkitError
from toolkit.camera.alignment import PairError
from toolkit.camera.pair import prepare_pair
from toolkit.camera.rig import zed_mini
from toolkit.datasets.embedded import EDITION
from toolkit.datasets.records import SPLITS
from toolkit.datasets.stereo.sets import StereoSet, locate_set, open_stereo_set
from toolkit.stereo.preprocess import level_right
from toolkit.training.settings import TrainSettings
from toolkit.training.stereo import triplets
from toolkit.training.stereo.example import Example, Readers
from toolkit.training.stereo.options import StereoOptions
from toolkit.training.stereo.simulated import SIMULATOR, Simulator

_FULL_WIDTH_PX = 1920
_TRIPLET_VAL_SCENES = 50  # one in so many
_NO_TRUTH = (
    "Without it, train with --supervision self, with --teacher MATCHER, "
    "or with --supervision nerf on rendered triplets."
)


@dataclass(frozen=True)
class Source:
    """Pairs that are read when they are called. Those of `test` have true disparity."""

    path: Path
    digest: str
    train: Readers
    val: Readers
    test: Readers

    def fingerprint(self) -> str:
        return self.digest


def is_simulator(name: Path | str | None) -> bool:
    return name is not None and Path(name).name.partition(":")[0] == SIMULATOR and not Path(name).exists()


def holds_triplets(name: Path | str | None) -> bool:
    return name is not None and Path(name).is_dir() and bool(triplets.find_triplets(Path(name)))


def open_sources(name: Path | str | None, settings: TrainSettings, options: StereoOptions) -> Source:
    """All the data of one run, found fit to train on. None is the default data set."""
    first, *others = (_open(each, settings, options) for each in (name, *options.also))
    train = [reader for source in (first, *others) for reader in source.train]
    val = [reader for source in (first, *others) for reader in source.val]
    test = first.test
    if options.score_on is not None:
        plain = options.model_copy(update={"supervision": "self", "disparity_scale": None})
        sized = settings.model_copy(update={"image_size": options.score_size_px or settings.image_size})
        test = _open(options.score_on, sized, plain).test
    if not train:
        raise ToolkitError(
            f"The train split of {first.path} has no stereo pair that this training can use: "
            "add pairs, then run `bt dataset split`."
        )
    if options.overfit:
        train = val = train[: options.overfit]
        test = train if options.supervision == "truth" else []
    elif not val:
        train, val = train[:-1] or train, train[-1:]
    digest = "+".join(source.digest for source in (first, *others))
    val, test = (spread(readers, options.held_out) for readers in (val, test))
    return replace(first, digest=digest, train=train, val=val, test=test)


def _open(name: Path | str | None, settings: TrainSettings, options: StereoOptions) -> Source:
    if is_simulator(name):
        return _simulated(Path(str(name)), settings, options)
    if options.supervision == "nerf":
        return _rendered(name, settings.image_size)
    pairs = open_stereo_set(name, disparity_scale=options.disparity_scale)
    if not pairs:
        raise ToolkitError(
            f"{pairs.path} has no stereo pairs. Fill it with `bt dataset add` or `bt dataset simulate`."
        )
    unlabelled = options.supervision != "truth"
    usable = pairs if unlabelled else pairs.with_disparity()
    if not usable:
        raise ToolkitError(f"{pairs.path} has no true disparity. {_NO_TRUTH}")
    parts = usable.of_split("train"), usable.of_split("val"), pairs.with_disparity().of_split("test")
    train, val, test = (
        [partial(_read_pair, part, index, settings.image_size, unlabelled) for index in range(len(part))]
        for part in parts
    )
    return Source(pairs.path, pairs.fingerprint(), train, val, test)


def _simulated(path: Path, settings: TrainSettings, options: StereoOptions) -> Source:
    width, height = np.maximum(np.multiply(options.crop_wh, 1.3), options.window_wh).astype(int).tolist()
    width_px = settings.image_size or _FULL_WIDTH_PX
    simulator = Simulator.named(path.name, width_px, (width, height), options.supervision)
    counts = options.scenes, options.held_out, options.held_out
    train, val, test = (
        [partial(simulator.read, split, index) for index in range(count)]
        for split, count in zip(SPLITS, counts, strict=True)
    )
    return Source(path, f"{path.name}-{EDITION}", train, val, test)


def _rendered(name: Path | str | None, long_side_px: int | None) -> Source:
    found = triplets.find_triplets(Path(name)) if name is not None and Path(name).is_dir() else []
    if name is None or not found:
        raise ToolkitError(
            f"{name or 'The default data set'} holds no rendered triplets (SCENE/Q/center, AO and "
            f"baseline_*/left, right and disparity). Download {triplets.WHERE}, or use --dataset {SIMULATOR}."
        )
    scenes = sorted({triplet.scene for triplet in found})
    held_out = set(scenes[1::_TRIPLET_VAL_SCENES])
    train, val = (
        [partial(_read_triplet, t, long_side_px) for t in found if (t.scene in held_out) == is_val]
        for is_val in (False, True)
    )
    names = ascii([triplet.right.parts[-5:] for triplet in found])
    return Source(locate_set(name), hashlib.sha256(names.encode()).hexdigest()[:16], train, val, [])


def _read_pair(pairs: StereoSet, index: int, long_side_px: int | None, level: bool) -> Example:
    """`level` takes out the row offset, which a teacher or a photometric loss would take for disparity."""
    example = Example.of(pairs[index])
    if level:
        with contextlib.suppress(PairError):  # the trainer refuses a set of such pairs
            pair = prepare_pair(example.left, example.right, zed_mini(example.size_wh))
            example = replace(example, right=level_right(pair.right, pair.rows))
    return example.shrunk(long_side_px)


def _read_triplet(triplet: triplets.TripletFiles, long_side_px: int | None) -> Example:
    return triplet.read().shrunk(long_side_px)
