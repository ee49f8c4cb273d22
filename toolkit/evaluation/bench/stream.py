"""A second of flight, from views in memory to branches: no decoding and no rendering."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base import files
from toolkit.camera.rig import zed_mini
from toolkit.camera.sources.source import Frame, Pace
from toolkit.evaluation.bench.harness import Comparison
from toolkit.evaluation.bench.pipeline import PUBLISHED, published_work
from toolkit.evaluation.bench.scenes import Sample

_SEED, _FIRST, _FRAMES = 2000, 60, 30


def comparisons() -> list[Comparison]:
    return [
        Comparison(
            "track a flight",
            f"{_FRAMES} frames of pine 1920x1080",
            ours={"bt stream": _ours},
            peers={PUBLISHED: _published},
            prepare=_write,
            warm_up=False,  # each warms up on fewer frames
        )
    ]


def _write(scratch: Path) -> None:
    from toolkit.datasets.simulator.flight import fly

    outlines = []
    for number, moment in enumerate(fly(_SEED, _FRAMES, first=_FIRST, kind="pine")):
        np.save(scratch / f"{number}.npy", np.array(moment.views))
        outlines.append([outline.to_json() for outline in moment.shot.outlines["left"]])
    files.write_json(scratch / "outlines.json", outlines)


def _read(scratch: Path) -> list[Sample]:
    samples = []
    for number, outlines in enumerate(files.read_json(scratch / "outlines.json")):
        left, right = np.load(scratch / f"{number}.npy")
        samples.append(Sample(left, right, zed_mini(), [Outline.from_json(o) for o in outlines]))
    return samples


class _Replay:
    name, pace = "flight", Pace.RECORDED
    duration_s: float | None = None

    def __init__(self, samples: list[Sample]) -> None:
        self._frames = (Frame(s.left, s.right, s.rig, position_s=i / 30) for i, s in enumerate(samples))

    def read(self) -> Frame | None:
        return next(self._frames, None)

    def close(self) -> None:
        """It holds nothing."""


def _ours(scratch: Path) -> Callable[[], object]:
    """From a cold tracker, so with its first search, to the lines of JSON."""
    from toolkit.positioning.stream.iterator import stream
    from toolkit.segmentation.segmentor import build_segmentor

    samples, segmentor = _read(scratch), build_segmentor(None)

    def work() -> object:
        return [files.to_json(update.to_json()) for update in stream(_Replay(samples), seg=segmentor)]

    work()
    return work


def _published(scratch: Path) -> Callable[[], object]:
    samples, work = _read(scratch), published_work()
    work(samples[0])
    return lambda: [work(sample) for sample in samples]
