"""What each kind of model gives the exporter, and the pictures that it is checked on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import onnx
from torch import nn

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import zed_mini
from toolkit.datasets.simulator.shot import simulate
from toolkit.datasets.stereo.sets import open_whole_set
from toolkit.datasets.store import Dataset

_STREAM = 0xE4907  # keeps these scenes apart from those that anything is trained on

Feed = dict[str, Array]
Changes = dict[str, tuple[int, int]]
"""For each measure, how many pixels changed, and of how many."""


@dataclass(frozen=True)
class Subject:
    """A network to export.

    Attributes:
        graph: traced from `network`, with all of its metadata.
        feeds: inputs of any number of pictures, prepared as the toolkit prepares them.
        changes: compares two sets of outputs for one feed by what a user would get from them.
        use: the option that runs the file.
        fallback: makes a plainer subject, for when this one fails its check.
    """

    name: str
    network: nn.Module
    graph: onnx.ModelProto
    feeds: Iterator[Feed]
    changes: Callable[[Feed, Sequence[Array], Sequence[Array]], Changes]
    use: str
    fallback: Callable[[], "Subject"] | None = None


def described(graph: onnx.ModelProto, kind: str, model: str, **facts: object) -> onnx.ModelProto:
    """The graph with `bt.` entries for these facts, beside the metadata that it has."""
    entries = {entry.key: entry.value for entry in graph.metadata_props}
    facts = {"kind": kind, "model": model, "input": "rgb 0-255"} | facts
    onnx.helper.set_model_props(
        graph, entries | {f"bt.{k}": str(v) for k, v in facts.items() if v is not None}
    )
    return graph


def pictures(dataset: Path | None, long_side_px: int, stereo: bool) -> Iterator[tuple[Array, ...]]:
    """RGB views, one or both: of a data set outside its test split, or of new scenes at about that size."""
    if dataset is None:
        width = min(long_side_px, 1920)
        rig, views = zed_mini((width, max(32, width * 9 // 16))), ("left", "right")[: 1 + stereo]
        for number in count():
            shot = simulate((_STREAM, number), rig=rig, views=views)
            yield (shot.left,) if shot.right is None else (shot.left, shot.right)
    elif not stereo and Dataset.exists(dataset):
        stored = [pair for pair in Dataset.open(dataset).pairs() if pair.split != "test"]
        yield from ((stored[index].image("left"),) for index in _spread(len(stored), dataset))
    else:
        whole = open_whole_set(dataset, ("val",))
        pairs = whole.subset([index for index, split in enumerate(whole.splits) if split != "test"])
        samples = (pairs[index] for index in _spread(len(pairs), dataset))
        yield from ((sample.left, sample.right)[: 1 + stereo] for sample in samples)


def _spread(total: int, dataset: Path) -> list[int]:
    """Every index, in an order whose start is drawn from all over."""
    if not total:
        raise ToolkitError(
            f"{dataset} has no pairs outside its test split: add some, or leave out --dataset."
        )
    return sorted(range(total), key=lambda index: index * 0.6180339887 % 1)
