"""`bt train`."""

from importlib import import_module
from typing import Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import note
from toolkit.cli import train_options as shared
from toolkit.cli.options import DatasetOption, JsonOption
from toolkit.segmentation.models import DEFAULT_MODEL

TASK_COMMANDS = ("stereo", "joint", "wood")

app = typer.Typer(name="train", help="Train a model on a data set.", no_args_is_help=True)
for _task in TASK_COMMANDS:
    app.add_typer(import_module(f"toolkit.cli.train_{_task}").app)


@app.command()
def seg(
    context: typer.Context,
    model: Annotated[
        str | None, shared.option("--model", "NAME", f"A name from `bt models`.  [default: {DEFAULT_MODEL}]")
    ] = None,
    recipe: shared.RecipeOption = None,
    dataset: DatasetOption = None,
    out: shared.OutOption = None,
    epochs: shared.EpochsOption = None,
    minutes: shared.MinutesOption = None,
    weights: shared.WeightsOption = None,
    from_scratch: shared.FromScratchOption = False,
    image_size: shared.ImageSizeOption = None,
    batch: shared.BatchOption = None,
    device: shared.DeviceOption = None,
    nodes: shared.NodesOption = None,
    reference: Annotated[
        bool,
        typer.Option(
            "--reference", help="The makers' settings, as in the paper, not ours for thin branches."
        ),
    ] = False,
    options: shared.SetOption = None,
    seed: shared.TrainSeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a segmentor, and score it on the test split. The same command again resumes it."""
    from toolkit.base.files import validate
    from toolkit.datasets.embedded import resolve_dataset
    from toolkit.evaluation.seg_runs import score_run, train_recipe
    from toolkit.evaluation.seg_table import show_table
    from toolkit.segmentation.models import find_model
    from toolkit.training.launch import is_follower
    from toolkit.training.recipes import read_recipe
    from toolkit.training.segmentors import train_segmentor
    from toolkit.training.settings import TrainSettings

    given = shared.given_settings(context)
    splits = ("train", "val", "test")
    if recipe is None:
        name = find_model(model or DEFAULT_MODEL).name
        settings = validate(given | {"model": name}, TrainSettings, "The command")
        data = resolve_dataset(dataset, splits)
        run = train_segmentor(settings, data, out)
        if not is_follower():
            show_table([score_run(run, data)], as_json)
            note(f"Use it with: bt locate LEFT RIGHT --calib FILE --seg {run.folder}")
        return
    runs = read_recipe(recipe, given)
    folder = out or defaults.RUNS / "seg" / recipe.stem
    rows = train_recipe(runs, resolve_dataset(dataset, splits), folder)
    if not is_follower():
        show_table(rows, as_json)
        note(f"The runs and the table are in {folder}.")
    shared.check_runs([row.error for row in rows])
