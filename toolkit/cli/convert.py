"""`bt convert`: labels from a data set or any export, as COCO or YOLO."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base.console import note, print_json, say
from toolkit.base.errors import ToolkitError
from toolkit.cli.options import JsonOption, MapOption

if TYPE_CHECKING:
    from toolkit.annotations.labelset import LabelSet

app = typer.Typer()


class Target(StrEnum):
    coco = "coco"
    yolo = "yolo"


class MaskMeaning(StrEnum):
    classes = "classes"
    instances = "instances"


ImagesOption = Annotated[
    Path | None,
    typer.Option("--images", metavar="DIR", help="Where the images are, if not beside the labels."),
]
SizeOption = Annotated[
    str | None,
    typer.Option("--size", metavar="WxH", help="The size of missing images whose labels state none."),
]
MaskValuesOption = Annotated[
    MaskMeaning | None,
    typer.Option(help="What a PNG mask's values are. By default colours are classes, grey levels instances."),
]


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX*,]\s*([1-9]\d{0,4})\s*", text)):
        raise ToolkitError(f"--size {text} is not understood: write WIDTHxHEIGHT, such as 1920x1080.")
    return int(match[1]), int(match[2])


def _stored_labels(source: Path) -> "LabelSet | None":
    """A data set's labels, or None for an export."""
    if not source.is_dir():  # the store takes as long to import as a thousand images to convert
        return None
    from toolkit.annotations.outline import CLASSES
    from toolkit.datasets.store import Dataset

    if not Dataset.exists(source):
        return None
    return replace(Dataset.open(source).labelled_images(), classes=list(CLASSES))


@app.command()
def convert(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            help="A data set, or an export of Label Studio, LabelMe, CVAT, VIA, COCO, YOLO or PNG masks.",
        ),
    ],
    to: Annotated[Target, typer.Option(case_sensitive=False, help="The format to write.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder, or an earlier conversion to replace.")
    ],
    images: ImagesOption = None,
    size: SizeOption = None,
    class_map: MapOption = None,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="All classes in id order, to number several exports alike."),
    ] = None,
    mask_values: MaskValuesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Convert labels to COCO or YOLO, linking their images."""
    from toolkit.annotations.classes import for_conversion, mask_meaning, parse_class_map
    from toolkit.annotations.formats.coco import write_coco
    from toolkit.annotations.formats.yolo import write_yolo
    from toolkit.annotations.labelset import summarise
    from toolkit.annotations.output import SUMMARY, check_replaceable
    from toolkit.annotations.read import collector_paused, read_labels

    mapping, size_wh = parse_class_map(class_map), parse_size(size)
    check_replaceable(out, source)
    with collector_paused():
        labels = _stored_labels(source) or read_labels(
            source, images=images, size_wh=size_wh, mask_values=mask_values or mask_meaning(mapping)
        )
        if not labels.images:
            raise ToolkitError(f"{source} has no labelled image: add outlines with `bt annotate`.")
        labels = for_conversion(labels, mapping)
        names = labels.class_names(None if classes is None else [name.strip() for name in classes.split(",")])
        files = write_coco(labels, out, names) if to is Target.coco else [write_yolo(labels, out, names)]
    counts = {
        "images": len(labels.images),
        "linked": sum(bool(image.path or image.embedded) for image in labels.images),
        "outlines": sum(to is Target.coco or not o.crowd for image in labels.images for o in image.outlines),
    }
    if as_json:
        print_json({**counts, "classes": names, "files": files, "notes": labels.notes})
        return
    for line in summarise(labels.notes):
        note(line)
    say("Images: {images} ({linked} linked). Outlines: {outlines}.".format(**counts))
    say(f"Classes, in id order: {', '.join(names) or 'none'}")
    say(
        f"Wrote {', '.join(map(str, files))}"
        + (f"; all notes are in {out / SUMMARY}" if labels.notes else "")
    )
