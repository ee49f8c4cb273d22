"""`bt dataset`: make, fill and inspect a data set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import counted, note, print_json, say, table
from toolkit.base.errors import ToolkitError
from toolkit.cli.convert import ImagesOption, MaskValuesOption
from toolkit.cli.options import CalibOption, DatasetOption, JsonOption, MapOption, RectifiedOption
from toolkit.cli.simulate import simulate
from toolkit.cli.source_options import DistanceOption, GroupOption
from toolkit.cli.tallies import PairsArgument, named_pairs, report
from toolkit.cli.wood import DepthUnitOption

if TYPE_CHECKING:
    from toolkit.datasets.store import StoredPair

app = typer.Typer(name="dataset", help="Make, fill and inspect a data set.", no_args_is_help=True)
app.command()(simulate)


class SplitName(StrEnum):
    train = "train"
    val = "val"
    test = "test"


class Kind(StrEnum):
    depth = "depth"
    range = "range"


@app.command()
def add(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...",
            help="Folders, a left and a right image, frames, a label export or a data set.",
        ),
    ],
    dataset: DatasetOption = None,
    calib: CalibOption = None,
    rectified: RectifiedOption = False,
    distance: DistanceOption = None,
    single: Annotated[
        bool, typer.Option("--single", help="Each image is a single view, for training segmentors.")
    ] = False,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A label export for these images, in any format.")
    ] = None,
    images: ImagesOption = None,
    class_map: MapOption = None,
    mask_values: MaskValuesOption = None,
    group: GroupOption = None,
    split: Annotated[SplitName | None, typer.Option(help="Put all of these into one split.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Such as place=nursery. Repeatable.")
    ] = None,
    disparity_scale: Annotated[
        float | None,
        typer.Option(min=0.001, metavar="N", help="What true disparities stored as PNG are divided by."),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Give stored pairs this calibration and set distance.")
    ] = False,
    depth: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The depth of RGB-D frames: a file or folder."),
    ] = None,
    wood: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Their targets: the depth of the wood alone, else 0.")
    ] = None,
    depth_unit: DepthUnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add stereo pairs, single views or RGB-D frames, with the calibration and labels beside them."""
    from toolkit.annotations.classes import parse_class_map
    from toolkit.base.images import IMAGE_SUFFIXES
    from toolkit.camera.depth_files import parse_unit
    from toolkit.datasets.ingest.add import Adder, AddSettings
    from toolkit.datasets.ingest.labels import import_labels, read_export
    from toolkit.datasets.ingest.rgbd import add_rgbd
    from toolkit.datasets.store import Dataset

    if missing := [source for source in sources if not source.exists()]:
        raise ToolkitError(f"{missing[0]} does not exist: check the path.")
    if distance is not None and not 0 < distance < 100:
        raise ToolkitError(f"--distance {distance:g} is no working distance: give it in metres, such as 1.5.")
    if not all("=" in entry for entry in tag or ()):
        raise ToolkitError("A --tag needs a key and a value, such as --tag place=nursery.")
    path, mapping = dataset or defaults.DATASET, parse_class_map(class_map)
    tags = dict(entry.split("=", 1) for entry in tag or ())
    settings = AddSettings(
        calib,
        rectified,
        single,
        distance,
        group,
        split and split.value,
        tags,
        mapping,
        disparity_scale,
        update,
    )
    if depth or wood or depth_unit:
        if not (depth and wood) or labels or update:
            raise ToolkitError("RGB-D frames need both --depth and --wood, and take no --labels or --update.")
        report(add_rgbd(path, sources, depth, wood, parse_unit(depth_unit), settings), path, as_json)
        return
    adder = Adder(path, settings)
    read = partial(read_export, tally=adder.tally, class_map=mapping, mask_values=mask_values)
    folder = sources[0] if len(sources) == 1 and sources[0].is_dir() else None
    labelled = read(labels, images=images or folder) if labels else []
    adder.add_images(
        [source for source in sources if source.is_file() and source.suffix.lower() in IMAGE_SUFFIXES]
    )
    adder.add_folders([source for source in sources if source.is_dir() and not Dataset.exists(source)])
    for source in sources:
        if Dataset.exists(source):
            adder.add_dataset(Dataset.open(source))
        elif not source.is_dir() and source.suffix.lower() not in IMAGE_SUFFIXES:
            adder.add_labelled(read(source, images=images))
    if labelled and Dataset.exists(path):
        for image in import_labels(adder.dataset, labelled, adder.tally):
            adder.tally.notes.append(f"{image.name}: labelled, but not among the images")
    report(adder.tally, path, as_json)


@app.command()
def reference(
    file: Annotated[
        Path, typer.Argument(metavar="CSV", help="Columns: pair, branch (or x and y), distance_m.")
    ],
    dataset: DatasetOption = None,
    kind: Annotated[
        Kind | None, typer.Option(help="Along the optical axis, or straight to the branch.")
    ] = None,
    origin: Annotated[
        str | None, typer.Option(metavar="NAME", help="The instrument, such as tape or lidar.")
    ] = None,
    measured_from: Annotated[
        str | None,
        typer.Option(metavar="PLACE", help="The lens: left (default), centre or right; or 'x y z' in mm."),
    ] = None,
    tolerance_mm: Annotated[
        float | None, typer.Option(min=0, metavar="MM", help="How far off a figure may be, in millimetres.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Read tape or LiDAR distances from a spreadsheet's CSV. The options fill in for empty cells."""
    from toolkit.datasets.ingest.reference_table import add_references
    from toolkit.datasets.store import Dataset

    store = Dataset.open(dataset or defaults.DATASET)
    given = {
        "kind": kind,
        "origin": origin,
        "measured from": measured_from,
        "tolerance": tolerance_mm and f"{tolerance_mm} mm",
    }
    report(
        add_references(store, file, {key: str(value) for key, value in given.items() if value}),
        store.path,
        as_json,
    )


@app.command()
def split(
    dataset: DatasetOption = None,
    val: Annotated[float | None, typer.Option(min=0, max=1, metavar="SHARE", help="At first 0.1.")] = None,
    test: Annotated[float | None, typer.Option(min=0, max=1, metavar="SHARE", help="At first 0.2.")] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The same seed, the same result.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Put new pairs into train, val or test, balanced by set distance. A pair's split never changes."""
    from toolkit.base.files import validate
    from toolkit.datasets.records import SplitRule
    from toolkit.datasets.store import Dataset

    store = Dataset.open(dataset or defaults.DATASET)
    given = {
        key: value for key, value in {"val": val, "test": test, "seed": seed}.items() if value is not None
    }
    settled = sum(pair.split is not None for pair in named_pairs(store, None))
    pairs = store.assign_splits(
        validate(store.split_rule.model_dump() | given, SplitRule, "The split") if given else None
    )
    if given and settled:
        note(f"{settled} pairs keep the split they had. These settings hold for all others.")
    if as_json:
        print_json({"splits": {pair.name: pair.split for pair in pairs}})
    else:
        _print_overview(pairs)


@app.command()
def check(dataset: DatasetOption = None, as_json: JsonOption = False) -> None:
    """Find damaged files, leaks between splits, near duplicates and broken outlines."""
    from toolkit.datasets.check import check_dataset
    from toolkit.datasets.store import Dataset

    store = Dataset.open(dataset or defaults.DATASET)
    pairs, findings = check_dataset(store)
    faults = sum(finding.is_fault for finding in findings)
    if as_json:
        print_json({"pairs": len(pairs), "faults": faults, "findings": findings})
    else:
        _print_overview(pairs)
        for finding in findings:
            say(f"{finding.kind.capitalize()}: {finding.where}. {finding.message}")
        say(f"Pairs: {len(store.names())}. Faults: {faults}. Worth a look: {len(findings) - faults}.")
    if faults:
        raise typer.Exit(1)


@app.command()
def show(
    names: PairsArgument = None,
    dataset: DatasetOption = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .jpg or .png, or a folder.")] = Path(
        "contact-sheet.jpg"
    ),
    split: Annotated[SplitName | None, typer.Option(help="Only this split.")] = None,
    count: Annotated[
        int, typer.Option(min=1, max=300, metavar="N", help="Of more pairs, draw N evenly spread.")
    ] = 48,
    as_json: JsonOption = False,
) -> None:
    """Draw a contact sheet with outlines and branch numbers."""
    from toolkit.base.arrays import spread
    from toolkit.base.images import write_image
    from toolkit.datasets.references import branch_references
    from toolkit.datasets.sheet import contact_sheet
    from toolkit.datasets.store import Dataset

    store = Dataset.open(dataset or defaults.DATASET)
    if split:
        store.assign_splits()
    pairs = [pair for pair in named_pairs(store, names) if split in (None, pair.split)]
    if not pairs:
        raise ToolkitError(f"None of these pairs is in the {split} split: leave out --split.")
    drawn = spread(pairs, count)
    out = out / "contact-sheet.jpg" if out.is_dir() or not out.suffix else out
    write_image(out, contact_sheet(drawn))
    if as_json or names:
        depths = {
            pair.name: [r and round(r.distance_m, 5) for r in branch_references(pair)] for pair in drawn
        }
    if as_json:
        listed = [
            {
                "name": p.name,
                "split": p.split,
                "set_distance_m": p.set_distance_m,
                "reference_depths_m": depths[p.name],
            }
            for p in drawn
        ]
        print_json({"picture": out, "pairs": listed})
        return
    if names:
        table(
            ["pair", "branch", "reference depth m"],
            [(n, i, d) for n in depths for i, d in enumerate(depths[n], 1)],
        )
    else:
        _print_overview(pairs)
    say(f"Wrote {out}, with {len(drawn)} of {counted(len(pairs), 'pair')}.")


def _print_overview(pairs: Sequence[StoredPair]) -> None:
    columns = (
        "pairs",
        "train",
        "val",
        "test",
        "no split yet",
        "left labelled",
        "right labelled",
        "with reference",
    )
    rows: dict[float | None, Counter[str]] = {}
    for pair in sorted(pairs, key=lambda pair: pair.set_distance_m or float("inf")):
        facts = ["pairs", pair.split or "no split yet"]
        facts += [f"{view} labelled" for view in pair.views if pair.outlines_path(view).exists()]
        facts += ["with reference"] * bool(pair.has_disparity or pair.references)
        rows.setdefault(pair.set_distance_m, Counter()).update(facts)
    table(
        ["set distance m", *columns],
        [(m and f"{m:g}", *(row[c] for c in columns)) for m, row in rows.items()],
    )
