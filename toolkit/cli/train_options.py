"""Options that every `bt train` command shares."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from toolkit.base.errors import ToolkitError


def option(name: str, metavar: str, help_text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help_text, show_default=False)


RecipeOption = Annotated[
    Path | None, option("--recipe", "FILE", "Train all the runs of a YAML recipe. Other options override it.")
]
OutOption = Annotated[Path | None, option("--out", "DIR", "The run folder.  [default: runs/TASK/NAME]")]
EpochsOption = Annotated[
    int | None, option("--epochs", "N", "Passes over the training split.  [default: 100]")
]
MinutesOption = Annotated[
    float | None, option("--minutes", "N", "Train for this long, in place of --epochs.")
]
WeightsOption = Annotated[
    Path | None, option("--weights", "PATH", "A run folder or weights file to fine-tune.")
]
FromScratchOption = Annotated[
    bool, typer.Option("--from-scratch", help="Start from random weights, and download nothing.")
]
ImageSizeOption = Annotated[int | None, option("--image-size", "PX", "The long side that the model sees.")]
BatchOption = Annotated[int | None, option("--batch", "N", "Images in one step, on each device.")]
DeviceOption = Annotated[
    str | None, option("--device", "WHICH", "cpu, GPUs such as 0 or 0,1, or cpu:2 for two processes.")
]
NodesOption = Annotated[
    int | None, option("--nodes", "N", "Machines that all run this command.  [default: 1]")
]
SetOption = Annotated[
    list[str] | None, option("--set", "KEY=VALUE", "A setting of the model's own trainer. Repeatable.")
]
TrainSeedOption = Annotated[
    int | None, option("--seed", "N", "The same seed, the same result.  [default: 0]")
]


def given_settings(context: typer.Context, **own: Any) -> dict[str, Any]:
    """The fields of `TrainSettings` that the user gave, but the model. `own` count as given with --set."""
    from toolkit.training.settings import TrainSettings, parse_options

    params = context.params
    if params["model"] and params["recipe"]:
        raise ToolkitError("A recipe names its own models: give --model or --recipe, not both.")
    values = {name: params.get(name) for name in TrainSettings.model_fields if name != "model"}
    return _given(values | {"options": parse_options(params["options"] or ()) | _given(own) or None})


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and value is not False}


def check_runs(errors: Sequence[object]) -> None:
    """Fails if a recipe's runs did: `errors` has None for each that went well."""
    if failed := sum(error is not None for error in errors):
        raise ToolkitError(f"{failed} of {len(errors)} runs failed. Mend the cause and run the recipe again.")
