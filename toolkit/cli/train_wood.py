"""`bt train wood`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import note
from toolkit.cli import train_options as shared
from toolkit.cli.options import DatasetOption, JsonOption

if TYPE_CHECKING:
    from toolkit.datasets.store import Dataset
    from toolkit.training.settings import TrainSettings

app = typer.Typer()


@app.command("wood")
def wood(
    context: typer.Context,
    model: Annotated[
        str | None,
        shared.option("--model", "NAME", "mask-baseline, unet, transunet or esanet.  [default: wood-lite]"),
    ] = None,
    recipe: shared.RecipeOption = None,
    dataset: DatasetOption = None,
    out: shared.OutOption = None,
    loss: Annotated[
        str | None,
        shared.option(
            "--loss",
            "NAME",
            "mse, rmse, log-rmse, smooth-l1, adaptive-smooth-l1 or mse-ce; "
            "for the baseline cross-entropy, dice, focal or tversky.",
        ),
    ] = None,
    inputs: Annotated[str | None, shared.option("--input", "WHICH", "rgb or depth.  [default: rgbd]")] = None,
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
    """Train a model of hidden wood, and score it on the test split. The same command resumes it."""
    from toolkit.base.files import validate
    from toolkit.datasets.embedded_wood import resolve_wood_dataset
    from toolkit.datasets.rgbd import wood_pairs
    from toolkit.evaluation import wood_report
    from toolkit.evaluation.wood import score_models
    from toolkit.occlusion.finder import WoodFinder
    from toolkit.occlusion.models import DEFAULT_MODEL, find_architecture
    from toolkit.training.launch import is_follower
    from toolkit.training.recipes import read_recipe
    from toolkit.training.settings import TrainSettings
    from toolkit.training.wood.options import read_options
    from toolkit.training.wood.start import train_wood

    given = shared.given_settings(context, loss=loss, input=inputs)
    if epochs and recipe:
        given.setdefault("options", {}).setdefault("steps", None)
    if recipe is not None:
        runs = read_recipe(recipe, given, find_architecture)
        for settings in runs.values():
            read_options(settings)
        _run_recipe(runs, resolve_wood_dataset(dataset), out or defaults.RUNS / "wood" / recipe.stem, as_json)
        return
    name = model or (WoodFinder.load(weights).card.model if weights else DEFAULT_MODEL)
    settings = validate(given | {"model": name.lower()}, TrainSettings, "The command")
    read_options(settings)
    store = resolve_wood_dataset(dataset)
    run = train_wood(settings, store, out)
    if not is_follower():
        pairs = wood_pairs(store, "test")
        scores = score_models({run.name: WoodFinder.load(run.folder)}, pairs) if pairs else []
        notes = [] if pairs else ["Not scored: the test split has no frames."]
        wood_report.show(wood_report.results(scores, pairs, notes), as_json)
        note(f"Use it with: bt wood RGB DEPTH --model {run.folder}")


def _run_recipe(runs: Mapping[str, TrainSettings], dataset: Dataset, folder: Path, as_json: bool) -> None:
    from toolkit.evaluation import wood_report
    from toolkit.evaluation.outputs import RESULTS
    from toolkit.evaluation.wood import Score, compared, frames_to_score, score_models
    from toolkit.occlusion.finder import WoodFinder
    from toolkit.training.launch import is_follower
    from toolkit.training.recipe_loop import Table, run_recipe
    from toolkit.training.wood.start import train_wood

    wood_report.check_out(folder)
    pairs = frames_to_score(dataset, "test")
    table: Table[Score] = Table(
        RESULTS,
        lambda run: score_models({run.name: WoodFinder.load(run.folder)}, pairs)[0],
        lambda name, cause: {"name": name, "error": cause, "lines": []},
        lambda where, rows: wood_report.write_report(where, wood_report.results(compared([*rows]), pairs)),
    )
    scores = run_recipe(runs, folder, lambda settings, out: train_wood(settings, dataset, out), table)
    if not is_follower():
        wood_report.show(wood_report.results(scores, pairs), as_json)
        note(f"The runs and the report are in {folder}.")
    shared.check_runs([score.get("error") for score in scores])
