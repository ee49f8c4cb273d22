"""The table that compares segmentors: scores, size and time, one row each."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from toolkit.annotations.labelset import LabelSet
from toolkit.annotations.outline import BRANCH, CLASSES
from toolkit.base import console, files
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.evaluation.seg import (
    SCORING_MIN_SCORE,
    WIDTH_BANDS_PX,
    SegScores,
    labelled_pixels,
    score_detections,
    score_segmentor,
)
from toolkit.evaluation.seg_grid import perfect_detections
from toolkit.segmentation.detections import Detector
from toolkit.segmentation.segmentor import build_scorable

TABLE_NAME = "segmentors"
_TIMED_IMAGES = 3
_HEADER = (
    "model",
    "box mAP",
    "mask mAP",
    "branch mAP",
    "line recall",
    "line F1",
    *(f"{band} px" for band in WIDTH_BANDS_PX),
)


class SegRow(BaseModel):
    """One model's results, or the reason that it has none."""

    name: str
    scores: SegScores | None = None
    weights_mb: float | None = None
    ms_per_image: float | None = None
    error: str | None = None


def score_model(name: str, source: str | Path, labelset: LabelSet) -> SegRow:
    """The row of a run folder, a weights file, or a name with the weights of its makers."""
    model, weights = build_scorable(source, SCORING_MIN_SCORE)
    known = model.classes if isinstance(model, Detector) else CLASSES
    labelled = {outline.label for image in labelset.images for outline in image.outlines}
    if foreign := sorted(labelled - set(known)):
        raise ToolkitError(
            f"The labels have classes that {name} does not know: {', '.join(foreign[:6])}. It knows "
            f"{', '.join(known[:6])}{', ...' * (len(known) > 6)}. Train it with `bt train seg`, "
            "or rename them with --map NAME=branch|trunk|ignore."
        )
    scores = score_segmentor(model, labelset)
    # Timed as it is used: without the unsure instances, whose masks can cost more than the network.
    model, _ = build_scorable(source, None)
    milliseconds = _median_ms(model.detect if isinstance(model, Detector) else model, labelset)
    return SegRow(
        name=name, scores=scores, weights_mb=weights.stat().st_size / 1e6, ms_per_image=milliseconds
    )


def score_models(sources: Sequence[str], labelset: LabelSet) -> list[SegRow]:
    """A row for each. Among several, one that cannot be scored gets its error as its row."""
    names = [Path(source).resolve().name for source in sources]
    rows = []
    for source, name in zip(sources, names, strict=True):
        name = name if names.count(name) == 1 else source
        try:
            rows.append(score_model(name, source, labelset))
        except ToolkitError as error:
            if len(sources) == 1:
                raise
            rows.append(SegRow(name=name, error=str(error)))
    return rows


def score_grid(cells: int, labelset: LabelSet) -> SegRow:
    """The row of a Mask R-CNN that is perfect but for its mask grid."""
    scores = score_detections(partial(perfect_detections, cells=cells), labelset)
    return SegRow(name=f"labels through a {cells}x{cells} grid", scores=scores)


def _median_ms(predict: Callable[[Array], object], labelset: LabelSet) -> float:
    images = [labelled_pixels(image) for image in labelset.images[:_TIMED_IMAGES]]
    predict(images[0])
    seconds = []
    for image in images:
        began = time.perf_counter()
        predict(image)
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def _cells(row: SegRow) -> list[object]:
    numbers: list[float | None] = [None] * (len(_HEADER) - 1)
    if scores := row.scores:
        numbers = [scores.box_map, scores.mask_map, scores.mask_map_by_class.get(BRANCH)]
        numbers += [scores.centre_line_recall, scores.centre_line_f1]
        numbers += scores.mask_map_by_width_px.values()
    numbers += [row.weights_mb, row.ms_per_image]
    return [row.name, *(None if number is None else round(number, 1) for number in numbers)]


def show_table(rows: Sequence[SegRow], as_json: bool) -> None:
    """Prints the rows for a person, or as JSON."""
    if as_json:
        console.print_json(_content(rows))
        return
    console.table((*_HEADER, "MB", "ms"), map(_cells, rows))
    if scores := next((row.scores for row in rows if row.scores), None):
        console.say(
            f"mAP50-95 by pycocotools at full resolution, on {scores.instances} outlines in {scores.images} "
            "images. Branch mAP leaves out other classes' masks; the px columns split it by width."
        )
    for row in rows:
        if row.error:
            console.say(f"{row.name}: {row.error}")


def write_table(folder: Path, rows: Sequence[SegRow]) -> None:
    """`segmentors.json` with every score, and `segmentors.csv` with the printed ones."""
    files.write_json(folder / f"{TABLE_NAME}.json", _content(rows))
    cells = ([*_cells(row), row.error] for row in rows)
    files.write_csv(folder / f"{TABLE_NAME}.csv", (*_HEADER, "MB", "ms", "error"), cells)


def _content(rows: Sequence[SegRow]) -> dict[str, object]:
    return {TABLE_NAME: [row.model_dump() for row in rows]}
