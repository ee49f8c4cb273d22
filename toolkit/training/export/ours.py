"""ridge, joint and the wood models, whose graphs keep their tensors' names and can be fine-tuned."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx

from toolkit.base.arrays import Array
from toolkit.base.planes import PAD_PX, PAD_VALUE, padded_planes, working_size_wh
from toolkit.segmentation.ridge.layout import MASKS_AT
from toolkit.stereo import joint_layout
from toolkit.stereo.joint import MIN_CONFIDENCE
from toolkit.training.export.changes import disparity_changes, mask_changes
from toolkit.training.export.subject import Changes, Feed, Subject, described, pictures

_WOOD_MOVED_M = 0.01


def ridge(weights: Path, dataset: Path | None) -> Subject:
    from toolkit.training.ridge.weights import read_weights, write_weights

    network, long_side_px = read_weights(weights)
    graph = _written(lambda path: write_weights(path, network, long_side_px))
    graph = _with_shrinking(graph, "ridge", long_side_px)
    feeds = _feeds(("image_rgb",), dataset, long_side_px)
    return Subject("ridge", network, graph, feeds, _ridge_changes, "--seg {}")


def joint(weights: Path, dataset: Path | None) -> Subject:
    from toolkit.training.joint.weights import read_weights, write_weights

    network, long_side_px = read_weights(weights)
    graph = _written(lambda path: write_weights(path, network, long_side_px))
    graph = _with_shrinking(graph, "joint", long_side_px, max_disparity_px=joint_layout.HIGHEST_PX)
    feeds = _feeds(joint_layout.INPUTS, dataset, long_side_px)
    return Subject("joint", network, graph, feeds, _joint_changes, "--seg {0} --stereo {0}")


def wood(weights: Path, samples: int) -> Subject:
    from toolkit.occlusion import models
    from toolkit.training.wood.export import export_wood, read_network, sample_inputs

    network = read_network(weights)
    card = network.card
    graph = described(
        _written(partial(export_wood, weights)),
        "wood",
        card.model,
        input="rgb 0-255, metres with the cut-off in holes, metres with holes filled",
        resize=f"to a focal length of {card.focal_px:g} px",
        multiple=models.PAD_PX,
        pad="right and bottom, mirrored",
    )

    def changes(_feed: Feed, wanted: Sequence[Array], got: Sequence[Array]) -> Changes:
        (score, depth_m, _), (new_score, new_m, _) = wanted[0][0], got[0][0]
        found = score >= card.threshold
        moved = np.abs(depth_m - new_m)[found] > _WOOD_MOVED_M
        return {
            "wood": mask_changes(found, new_score >= card.threshold),
            "depth": (int(moved.sum()), moved.size),
        }

    feeds = ({"frame": frame} for frame in sample_inputs(card, samples))
    return Subject(card.model, network, graph, feeds, changes, "bt wood RGB DEPTH --model {}")


def _written(write: Callable[[Path], None]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / "model.onnx")
        return onnx.load(path)


def _with_shrinking(graph: onnx.ModelProto, name: str, long_side_px: int, **facts: int) -> onnx.ModelProto:
    resize, pad = "shrink by area to long_side_px; never enlarge", f"right and bottom, with {PAD_VALUE}"
    return described(
        graph, name, name, long_side_px=long_side_px, resize=resize, multiple=PAD_PX, pad=pad, **facts
    )


def _feeds(names: Sequence[str], dataset: Path | None, long_side_px: int) -> Iterator[Feed]:
    for views in pictures(dataset, long_side_px, stereo=len(names) == 2):
        size_wh = working_size_wh((views[0].shape[1], views[0].shape[0]), long_side_px)
        small = (cv2.resize(view, size_wh, interpolation=cv2.INTER_AREA) for view in views)
        yield dict(zip(names, map(padded_planes, small), strict=True))


def _ridge_changes(_feed: Feed, wanted: Sequence[Array], got: Sequence[Array]) -> Changes:
    return {"masks": mask_changes(wanted[0][0, MASKS_AT:] > 0, got[0][0, MASKS_AT:] > 0)}


def _joint_changes(feed: Feed, wanted: Sequence[Array], got: Sequence[Array]) -> Changes:
    sure = wanted[2][0, 0] >= MIN_CONFIDENCE
    return _ridge_changes(feed, wanted, got) | disparity_changes(wanted[1][0, 0], got[1][0, 0], sure)
