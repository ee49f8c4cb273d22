"""`bt train joint`."""

from typing import Annotated

import typer

from toolkit.base import console, defaults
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
    from toolkit.evaluation.joint_runs import HEADER, listed, score_run, train_recipe
    from toolkit.training.joint.launch import check_model, train_joint
    from toolkit.training.launch import is_follower
    from toolkit.training.recipes import read_recipe
    from toolkit.training.settings import TrainSettings

    given = shared.given_settings(context)
    model = model or "joint"
    check_model(model)
    if recipe is None:
        settings = validate(given | {"model": model}, TrainSettings, "The command")
        data = open_whole_set(dataset)
        run = train_joint(settings, data, out)
        used, scores = run.folder, [] if is_follower() else [score_run(run, data)]
    else:
        runs, folder = read_recipe(recipe, given, check_model), out or defaults.RUNS / "joint" / recipe.stem
        used, scores = folder / [*runs][-1], train_recipe(runs, open_whole_set(dataset), folder)
    if not is_follower():
        if as_json:
            console.print_json(listed(scores))
        else:
            console.table(HEADER, [score.cells() for score in scores])
        if not scores[-1].error:
            console.note(f"Use it with: bt locate LEFT RIGHT --calib FILE --seg {used} --stereo {used}")
    shared.check_runs([score.error for score in scores])
