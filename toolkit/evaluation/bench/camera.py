"""Preparing a pair: the alignment check, and rectification."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from toolkit.camera.lens import Lens
from toolkit.camera.pair import prepare_pair, rectify_pair
from toolkit.camera.rectify import rectification_maps, rig_from_lenses
from toolkit.camera.rig import StereoRig
from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.scenes import SIMULATED, BenchScene


def comparisons() -> list[Comparison]:
    jobs = (
        ("row offset of a pair", "probe", _probe, "OpenCV ORB, 500 features", _orb),
        ("rectify a raw pair", "rectify_pair", _rectify, "OpenCV remap, maps made once", _remap),
    )
    return [
        Comparison(
            job,
            scene.name,
            ours={name: partial(ours, scene)},
            peers={peer_name: partial(peer, scene)},
            prepare=scene.write,
            large=scene.large,
        )
        for job, name, ours, peer_name, peer in jobs
        for scene in SIMULATED
        if scene.kind == "pine"
    ]


def _probe(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    (sample,) = scene.read(scratch)
    return partial(prepare_pair, sample.left, sample.right, sample.rig)


def _orb(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    (sample,) = scene.read(scratch)
    views = sample.left, sample.right
    orb, matcher = cv2.ORB.create(), cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)

    def row_offset_px() -> float:
        (left, left_codes), (right, right_codes) = (orb.detectAndCompute(view, None) for view in views)
        matches = matcher.match(left_codes, right_codes)
        return float(np.median([right[m.trainIdx].pt[1] - left[m.queryIdx].pt[1] for m in matches]))

    return row_offset_px


def _rectify(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    (sample,) = scene.read(scratch)
    return partial(rectify_pair, sample.left, sample.right, _raw(sample.rig))


def _remap(scene: BenchScene, scratch: Path) -> Callable[[], object]:
    (sample,) = scene.read(scratch)
    views = sample.left, sample.right
    maps = [rectification_maps(_raw(sample.rig), view) for view in ("left", "right")]
    return lambda: [cv2.remap(view, x, y, cv2.INTER_LINEAR) for view, (x, y) in zip(views, maps, strict=True)]


def _raw(rig: StereoRig) -> StereoRig:
    """The rig behind lenses with a ZED's barrel distortion."""
    lens = Lens.from_matrix(rig.matrix(), (-0.17, 0.027, 0, 0))
    return rig_from_lenses(rig.size_wh, lens, lens, np.eye(3), (-rig.baseline_m, 0, 0))
