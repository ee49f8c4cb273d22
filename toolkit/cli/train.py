"""`bt train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from toolkit.base import defaults
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.cli.options import DatasetOption, JsonOption
from toolkit.segmentation.models import DEFAULT_MODEL

app = typer.Typer(name="train", help="Train a model on a data set.", no_args_is_help=True)


def _option(name: str, metavar: str, help_text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help_text, show_default=False)


@app.command()
def seg(
    model: Annotated[
        str | None, _option("--model", "NAME", f"A name from `bt models`.  [default: {DEFAULT_MODEL}]")
    ] = None,
    recipe: Annotated[
        Path | None,
        _option("--recipe", "FILE", "Train all the runs of a YAML recipe. Other options override it."),
    ] = None,
    dataset: DatasetOption = None,
    out: Annotated[Path | None, _option("--out", "DIR", "The run folder.  [default: runs/seg/NAME]")] = None,
    epochs: Annotated[
        int | None, _option("--epochs", "N", "Passes over the training split.  [default: 100]")
    ] = None,
    minutes: Annotated[
        float | None, _option("--minutes", "N", "Train for this long, in place of --epochs.")
    ] = None,
    weights: Annotated[
        Path | None, _option("--weights", "PATH", "A run folder or weights file to fine-tune.")
    ] = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from random weights, and download nothing.")
    ] = False,
    image_size: Annotated[
        int | None, _option("--image-size", "PX", "The long side that the model sees.")
    ] = None,
    batch: Annotated[int | None, _option("--batch", "N", "Images in one step.")] = None,
    device: Annotated[str | None, _option("--device", "WHICH", "cpu, or GPUs such as 0 or 0,1.")] = None,
    reference: Annotated[
        bool,
        typer.Option(
            "--reference", help="The makers' settings, as in the paper, not ours for thin branches."
        ),
    ] = False,
    options: Annotated[
        list[str] | None, _option("--set", "KEY=VALUE", "A setting of the model's own trainer. Repeatable.")
    ] = None,
    seed: Annotated[
        int | None, _option("--seed", "N", "The same seed, the same result.  [default: 0]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a segmentor, and score it on the test split. The same command again resumes it."""
    from toolkit.base.files import validate
    from toolkit.datasets.embedded import resolve_dataset
    from toolkit.evaluation.seg_runs import run_recipe, score_run
    from toolkit.evaluation.seg_table import show_table
    from toolkit.segmentation.models import find_model
    from toolkit.training.launch import train_segmentor
    from toolkit.training.recipes import read_recipe
    from toolkit.training.settings import TrainSettings, parse_options

    given = {
        "epochs": epochs,
        "minutes": minutes,
        "weights": weights,
        "from_scratch": from_scratch or None,
        "image_size": image_size,
        "batch": batch,
        "device": device,
        "reference": reference or None,
        "options": parse_options(options) if options else None,
        "seed": seed,
    }
    given = {key: value for key, value in given.items() if value is not None}
    splits = ("train", "val", "test")
    if recipe is None:
        name = find_model(model or DEFAULT_MODEL).name
        settings = validate(given | {"model": name}, TrainSettings, "The command")
        data = resolve_dataset(dataset, splits)
        run = train_segmentor(settings, data, out)
        show_table([score_run(run, data)], as_json)
        note(f"Use it with: bt locate LEFT RIGHT --calib FILE --seg {run.folder}")
        return
    if model is not None:
        raise ToolkitError("A recipe names its own models: give --model or --recipe, not both.")
    runs = read_recipe(recipe, given)
    folder = out or defaults.RUNS / "seg" / recipe.stem
    rows = run_recipe(runs, resolve_dataset(dataset, splits), folder)
    show_table(rows, as_json)
    note(f"The runs and the table are in {folder}.")
    if failed := sum(row.error is not None for row in rows):
        raise ToolkitError(
            f"{failed} of {len(rows)} runs have no score. Mend the cause and run the recipe again."
        )
