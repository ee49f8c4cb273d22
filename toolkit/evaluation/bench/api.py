"""Every public name of `toolkit`, on inputs that are loaded beforehand unless reading them is the job."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

import toolkit
from toolkit.annotations.outline import Outline
from toolkit.annotations.read import read_outlines
from toolkit.base.arrays import Array
from toolkit.camera.pair import read_views
from toolkit.camera.rig import StereoRig
from toolkit.evaluation.bench.harness import Comparison, left_out
from toolkit.evaluation.bench.workloads import CROWDS, FRAMES, LABELS, PAIRS, SETS, Workload

Work = Callable[[], object]


def _rig(folder: Path) -> StereoRig:
    return toolkit.read_calibration(folder / "rig.json")


def _views(folder: Path) -> tuple[Array, Array]:
    return read_views(folder / "left.png", folder / "right.png")


def _outlines(folder: Path) -> list[Outline]:
    return read_outlines(folder / "outlines.json", folder / "left.png", _rig(folder).size_wh, {})


def _locate(folder: Path, given: bool = False, method: str | None = None) -> Work:
    locator = toolkit.Locator(_rig(folder), method=method)
    return partial(locator, *_views(folder), _outlines(folder) if given else None)


def _track(folder: Path, given: bool = False) -> Work:
    """Searches twice, so that the second search has tracks to be matched with."""
    views, outlines = _views(folder), _outlines(folder)
    locator = toolkit.Locator(_rig(folder), seg=(lambda image: outlines) if given else None)

    def work() -> object:
        tracker = toolkit.Tracker(locator)
        return [tracker(*views, number / 30) for number in range(FRAMES)]

    return work


def _stream(folder: Path) -> Work:
    return lambda: list(toolkit.stream(folder / "film.avi", folder / "rig.json"))


def _branches(folder: Path) -> Work:
    branches = toolkit.Locator(_rig(folder))(*_views(folder), _outlines(folder))
    return lambda: [branch.transformed(np.eye(4)).to_json() for branch in branches]


def _cuts(folder: Path) -> Work:
    cut = toolkit.Cut(np.ones(3), np.array([0.0, 0.0, 1.0]), 10.0, 0.002)
    cuts = [cut] * len(_outlines(folder))
    return lambda: [cut.to_json() for cut in cuts]


def _project(folder: Path) -> Work:
    rig = _rig(folder)
    pixels = np.indices(rig.size_wh, float).reshape(2, -1).T.copy()
    return lambda: rig.project(rig.unproject(pixels, 1.5))


def _fill(folder: Path) -> Work:
    labelled = toolkit.read_labels(folder / "coco").images
    return lambda: sum(o.window_mask(image.size_wh)[0].size for image in labelled for o in image.outlines)


def _find_wood(folder: Path) -> Work:
    depth_m = toolkit.read_image(folder / "depth.png", unchanged=True).astype(np.float32) / 1000
    return partial(toolkit.WoodFinder.load(), toolkit.read_image(folder / "left.png"), depth_m)


def _read_set(folder: Path) -> Work:
    def work() -> object:
        dataset = toolkit.Dataset.open(folder / "set")
        return dataset.fingerprint(), dataset.labelled_images()

    return work


def _add_pairs(folder: Path) -> Work:
    pairs = toolkit.Dataset.open(folder / "bare").pairs()

    def work() -> object:
        dataset = toolkit.Dataset.create(mkdtemp(dir=folder))
        for pair in pairs:
            dataset.add(pair.image_path("left"), pair.image_path("right"), pair.rig)
        return dataset.assign_splits()

    return work


def _export(folder: Path) -> Work:
    return lambda: toolkit.export_model("ridge", Path(mkdtemp(dir=folder), "a.onnx"), dataset=folder / "set")


def _read(function: str, name: str, folder: Path) -> Work:
    return partial(getattr(toolkit, function), folder / name)


# The job, which starts with the public name; what sets it up in an input's folder; its inputs.
CALLS: tuple[tuple[str, Callable[[Path], Work], tuple[Workload, ...]], ...] = (
    ("Locator", _locate, PAIRS + CROWDS),
    ("Locator outlines given", partial(_locate, given=True), PAIRS + CROWDS),
    ("Locator centroid, outlines given", partial(_locate, given=True, method="centroid"), PAIRS + CROWDS),
    (f"Tracker over {FRAMES} frames", _track, PAIRS + CROWDS),
    ("Tracker outlines given", partial(_track, given=True), CROWDS),
    (f"stream of a film of {FRAMES} frames", _stream, PAIRS + CROWDS),
    ("Branch transformed and as JSON", _branches, PAIRS[:1] + CROWDS[1:]),
    ("Cut as JSON, one for each outline", _cuts, PAIRS[:1] + CROWDS[1:]),
    ("StereoRig unprojects and projects every pixel", _project, PAIRS),
    ("WoodFinder", _find_wood, PAIRS),
    ("read_image", partial(_read, "read_image", "left.png"), PAIRS),
    ("read_calibration", partial(_read, "read_calibration", "rig.json"), PAIRS),
    ("read_labels COCO", partial(_read, "read_labels", "coco"), LABELS),
    ("read_labels YOLO", partial(_read, "read_labels", "yolo"), LABELS),
    ("Outline filled", _fill, LABELS),
    ("Dataset fingerprint and labels", _read_set, SETS),
    ("Dataset add and split", _add_pairs, SETS),
    ("export_model ridge", _export, SETS),
)
LEFT_OUT = {"ToolkitError": "it is an exception, and does no work"}


def comparisons() -> list[Comparison]:
    return [
        *(
            Comparison(job, w.name, {"toolkit": partial(_setup, setup, w)}, {}, w.prepare, w.large)
            for job, setup, inputs in CALLS
            for w in inputs
        ),
        *(left_out(job, reason) for job, reason in LEFT_OUT.items()),
    ]


def _setup(setup: Callable[[Path], Work], workload: Workload, scratch: Path) -> Work:
    return setup(workload.folder(scratch))
