"""`bt annotate`: get polygons onto pairs."""

from __future__ import annotations

import signal
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import note, print_json, say, track
from toolkit.base.errors import ToolkitError
from toolkit.cli.convert import ImagesOption, MaskValuesOption, SizeOption, parse_size
from toolkit.cli.options import DatasetOption, JsonOption, MapOption, SegOption
from toolkit.cli.tallies import PairsArgument, named_pairs, report

if TYPE_CHECKING:
    from toolkit.annotations.labelstudio.client import Server

app = typer.Typer(
    name="annotate", help="Get polygons onto pairs, with Label Studio or from files.", no_args_is_help=True
)

UrlOption = Annotated[
    str | None,
    typer.Option(
        "--url", envvar="LABEL_STUDIO_URL", metavar="URL", help="A lab's server, instead of your own."
    ),
]
TokenOption = Annotated[
    str | None,
    typer.Option(
        "--token", envvar="LABEL_STUDIO_API_KEY", metavar="TOKEN", help="Your access token for --url."
    ),
]
ProjectOption = Annotated[
    int | None,
    typer.Option(
        "--project", min=1, metavar="ID", help="An existing project, instead of the data set's own."
    ),
]


class Views(StrEnum):
    left = "left"
    right = "right"
    both = "both"


@app.command()
def serve(
    dataset: DatasetOption = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="On 127.0.0.1.  [default: 8080, or a free one]"),
    ] = None,
    url: UrlOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run Label Studio on this computer until Ctrl-C, with a project for the data set."""
    from toolkit.annotations.labelstudio import server
    from toolkit.annotations.labelstudio.client import Server
    from toolkit.base.extras import require
    from toolkit.datasets.store import Dataset
    from toolkit.datasets.sync import open_project

    require("label_studio_sdk", "annotate")
    store = Dataset.create(dataset or defaults.DATASET)
    if url is not None:
        _show_login(as_json, project=open_project(store, _connect(url, token)).url)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with server.serve(port) as (local, process):
            project = open_project(store, Server(local.url, local.token)).url
            _show_login(as_json, project=project, email=local.username, password=local.password)
            if process is None:
                note(f"The server was running already, as process {local.pid}.")
                return
            note("Leave this running, and use `bt annotate push` in another terminal. Ctrl-C stops it.")
            if process.wait() > 0:
                raise server.failure("stopped")
    except KeyboardInterrupt:
        note("Label Studio has stopped. Its work is kept for the next `bt annotate serve`.")


def _show_login(as_json: bool, **login: str) -> None:
    if as_json:
        print_json(login)
    else:
        say("\n".join(f"{name.capitalize() + ':':10}{value}" for name, value in login.items()))


@app.command()
def push(
    names: PairsArgument = None,
    dataset: DatasetOption = None,
    seg: SegOption = None,
    predictions: Annotated[
        bool, typer.Option(help="Offer a segmentor's outlines on unlabelled views.")
    ] = True,
    view: Annotated[
        Views, typer.Option(help="Send left views first, if you mean to propagate.")
    ] = Views.both,
    most_useful: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Only the N unlabelled pairs that the model is least sure of."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Where both sides changed, ours count.")
    ] = False,
    url: UrlOption = None,
    token: TokenOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send pairs to Label Studio, with a segmentor's outlines to correct. Safe to repeat."""
    from toolkit.datasets import sync
    from toolkit.datasets.store import Dataset
    from toolkit.datasets.tally import is_replaceable
    from toolkit.positioning.suggest import suggest
    from toolkit.segmentation.doubt import doubt
    from toolkit.segmentation.segmentor import build_segmentor

    store = Dataset.open(dataset or defaults.DATASET)
    pairs, connection = named_pairs(store, names), _connect(url, token)
    segmentor = cache(lambda: build_segmentor(seg))
    if seg is not None:
        segmentor()
    target = sync.open_project(store, connection, project)
    if most_useful is not None:
        candidates = [pair for pair in pairs if is_replaceable(pair.outlines("left", drafts=True))]
        if not candidates:
            note("Every pair is labelled already, so these are the ones most worth a second look.")
        doubts = {pair: doubt(segmentor(), pair.image()) for pair in track(candidates or pairs, "Ranking")}
        pairs = sorted(doubts, key=lambda pair: -doubts[pair])[:most_useful]
        note("Least sure of: " + ", ".join(f"{pair.name} ({doubts[pair]:.2f})" for pair in pairs))
    views = [(pair, side) for pair in pairs for side in pair.views if view in (side, Views.both)]
    offer = (lambda pair, side: suggest(segmentor(), pair, side)) if predictions else None
    tally = sync.push(store, target, views, offer, suggest_always=seg is not None, overwrite=overwrite)
    report(tally, target.url, as_json)


@app.command()
def pull(
    names: PairsArgument = None,
    dataset: DatasetOption = None,
    class_map: MapOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Where both sides changed, the server's count.")
    ] = False,
    url: UrlOption = None,
    token: TokenOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring submitted polygons back to their pairs and views. Safe to repeat."""
    from toolkit.annotations.classes import parse_class_map
    from toolkit.datasets import sync
    from toolkit.datasets.store import Dataset

    store, mapping = Dataset.open(dataset or defaults.DATASET), parse_class_map(class_map)
    only = {pair.name for pair in named_pairs(store, names)}
    source = sync.open_project(store, _connect(url, token), project, create=False)
    report(sync.pull(store, source, only, mapping, overwrite=overwrite), store.path, as_json)


@app.command("import")
def import_(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", help="An export of Label Studio, LabelMe, CVAT, VIA, COCO, YOLO or PNG masks."
        ),
    ],
    dataset: DatasetOption = None,
    images: ImagesOption = None,
    size: SizeOption = None,
    class_map: MapOption = None,
    mask_values: MaskValuesOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace outlines that a person made.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Put a label export's outlines onto the pairs that they were drawn on."""
    from toolkit.annotations.classes import parse_class_map
    from toolkit.datasets.ingest.add import Adder, AddSettings
    from toolkit.datasets.ingest.labels import import_labels, read_export
    from toolkit.datasets.store import Dataset

    path = dataset or defaults.DATASET
    adder = Adder(path, AddSettings())
    pairs = Dataset.open(path).pairs() if Dataset.exists(path) else []
    sizes = {pair.size_wh for pair in pairs}
    size_wh = parse_size(size) or (sizes.pop() if len(sizes) == 1 else None)
    mapping = parse_class_map(class_map)
    labelled = read_export(
        source, adder.tally, mapping, images=images, size_wh=size_wh, mask_values=mask_values
    )
    unmatched = import_labels(adder.dataset, labelled, adder.tally, overwrite) if pairs else labelled
    if any(pair.is_stereo for pair in pairs):
        for image in unmatched:
            adder.tally.refuse(
                image.name, "no stored view is this image. Add it first, with `bt dataset add`."
            )
    else:
        adder.add_labelled(unmatched)
    report(adder.tally, path, as_json)


@app.command()
def propagate(
    names: PairsArgument = None, dataset: DatasetOption = None, as_json: JsonOption = False
) -> None:
    """Carry left outlines into the right view, as drafts that a person accepts in Label Studio."""
    from toolkit.datasets.store import Dataset
    from toolkit.positioning.propagate import propagate_dataset

    store = Dataset.open(dataset or defaults.DATASET)
    report(propagate_dataset(store, named_pairs(store, names)), store.path, as_json)


def _connect(url: str | None, token: str | None) -> Server:
    from toolkit.annotations.labelstudio import server
    from toolkit.annotations.labelstudio.client import Server

    local = server.running()
    if local is not None and (url is None or (url.rstrip("/") == local.url and token is None)):
        return Server(local.url, local.token)
    if url is None:
        raise ToolkitError(
            "Label Studio is not running: start `bt annotate serve` in another terminal, "
            "or name a lab's server with --url and --token."
        )
    if token is None:
        raise ToolkitError(
            f"{url} needs your token, from Account & Settings there: set LABEL_STUDIO_API_KEY or --token."
        )
    return Server(url, token)
