"""`bt evaluate seg`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.cli.convert import ImagesOption
from toolkit.cli.evaluate_options import CountOption, split_option
from toolkit.cli.options import JsonOption, MapOption
from toolkit.segmentation.models import DEFAULT_MODEL

if TYPE_CHECKING:
    from toolkit.annotations.labelset import LabelSet


def evaluate_seg(
    dataset: Annotated[
        Path | None,
        typer.Option(
            "--dataset",
            metavar="PATH",
            help=f"A data set, a COCO file, or any other label export.  [default: {defaults.DATASET}]",
        ),
    ] = None,
    segs: Annotated[
        list[str] | None,
        typer.Option(
            "--seg",
            metavar="MODEL",
            help="A run folder, a weights file, or a name for its makers' weights. Repeatable.  "
            "[default: the shipped model and the data set's finished runs]",
        ),
    ] = None,
    images: ImagesOption = None,
    split: Annotated[str | None, split_option("test; all of an export without one")] = None,
    count: CountOption = None,
    class_map: MapOption = None,
    grids: Annotated[
        list[int] | None,
        typer.Option(
            "--mask-grid",
            metavar="N",
            min=1,
            max=2048,
            help="Score the labels themselves through Mask R-CNN's NxN mask grid. Repeatable.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the table as JSON and CSV.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score segmentors with pycocotools at full resolution."""
    from toolkit.base.arrays import spread
    from toolkit.datasets.embedded import resolve_dataset
    from toolkit.datasets.splits import splits_named
    from toolkit.datasets.store import Dataset
    from toolkit.evaluation.outputs import short_path
    from toolkit.evaluation.seg_table import score_grid, score_models, show_table, write_table
    from toolkit.training.runs import finished_runs

    runs = []
    if dataset is None or Dataset.exists(dataset):
        if images or class_map:
            raise ToolkitError("--images and --map are for a label export: give its file with --dataset.")
        store = resolve_dataset(dataset, splits_named(split or "test"))
        labelset = store.labelled_images(None if split == "all" else split or "test")
        runs = [short_path(run.folder) for run in finished_runs(store)]
    else:
        labelset = _read_export(dataset, images, split, class_map)
    labelset.images = spread(labelset.images, count)
    if not any(image.outlines for image in labelset.images):
        raise ToolkitError(
            f"{dataset or 'The data set'} has no outlines in the split '{split or 'test'}': "
            "label some of its images, or give another --split."
        )
    rows = score_models(segs or ([] if grids else [DEFAULT_MODEL, *runs]), labelset)
    rows += [score_grid(cells, labelset) for cells in grids or []]
    show_table(rows, as_json)
    if out:
        write_table(out, rows)
        note(f"Wrote the table in {out}")
    if failed := sum(row.error is not None for row in rows):
        raise ToolkitError(f"{failed} of {len(rows)} models could not be scored.")


def _read_export(
    path: Path, images: Path | None, split: str | None, class_map: list[str] | None
) -> "LabelSet":
    from toolkit.annotations.classes import for_conversion, parse_class_map
    from toolkit.annotations.labelset import LabelSet, summarise
    from toolkit.annotations.outline import CLASSES
    from toolkit.annotations.read import read_labels

    names = {name: name for name in CLASSES} | parse_class_map(class_map)
    labelset = for_conversion(read_labels(path, images=images), names)
    for line in summarise(labelset.notes):
        note(line)
    split = split or ("test" if any(image.split == "test" for image in labelset.images) else "all")
    return LabelSet([image for image in labelset.images if split in ("all", image.split)])
