"""`bt train joint`."""

from typing import Annotated

import typer

from toolkit.base import console, defaults
from toolkit.base.errors import ToolkitError
from toolkit.cli import train_options as shared
from toolkit.cli.options import DatasetOption, JsonOption

app = typer.Typer()


@app.command()
def joint(
    context: typer.Context,
    model: Annotated[str | None, shared.option("--model", "NAME", "There is one: joint.")] = None,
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
    options: shared.SetOption = None,
    seed: shared.TrainSeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train one network for outlines and disparity, from the shipped one. The same command resumes it."""
    from toolkit.base.files import validate
    from toolkit.datasets.stereo.sets import open_whole_set
    from toolkit.evaluation.joint_runs import HEADER, score_run
    from toolkit.training.joint.launch import check_model, train_joint
    from toolkit.training.launch import is_follower
    from toolkit.training.recipes import read_recipe
    from toolkit.training.settings import TrainSettings

    given = shared.given_settings(context)
    model = model or "joint"
    check_model(model)
    if recipe is None:
        wanted = {out: validate(given | {"model": model}, TrainSettings, "The command")}
    else:
        folder = out or defaults.RUNS / "joint" / recipe.stem
        if folder.is_file():
            raise ToolkitError(f"{folder} is a file: give --out a folder.")
        start = {"weights": weights, "from_scratch": from_scratch} if weights or from_scratch else {}
        wanted = {folder / name: one for name, one in read_recipe(recipe, given | start, check_model).items()}
    data = open_whole_set(dataset)
    runs = [train_joint(settings, data, place) for place, settings in wanted.items()]
    if is_follower():
        return
    scores = [score_run(run, data) for run in runs]
    if as_json:
        console.print_json({"runs": [score.model_dump() for score in scores]})
    else:
        console.table(HEADER, [score.cells() for score in scores])
    last = runs[-1].folder
    console.note(f"Use it with: bt locate LEFT RIGHT --calib FILE --seg {last} --stereo {last}")
