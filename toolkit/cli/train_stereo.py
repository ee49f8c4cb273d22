"""`bt train stereo`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import console, defaults
from toolkit.base.errors import ToolkitError
from toolkit.cli import train_options as shared
from toolkit.cli.options import JsonOption
from toolkit.cli.train_options import option

if TYPE_CHECKING:
    from toolkit.training.stereo.results import HeldOut, Outcome

app = typer.Typer()

_DATASET_HELP = (
    "Ours, Scene Flow, KITTI, Middlebury, ETH3D or NeRF triplets, or `simulator` for new scenes.  "
    f"[default: {defaults.DATASET}]"
)
_SUPERVISION_HELP = "truth, self (the images alone), nerf (rendered triplets) or distil (--teacher)."


@app.command()
def stereo(
    context: typer.Context,
    model: Annotated[str | None, option("--model", "NAME", "A stereo network from `bt models`.")] = None,
    recipe: shared.RecipeOption = None,
    dataset: Annotated[str | None, option("--dataset", "DIR", _DATASET_HELP)] = None,
    out: shared.OutOption = None,
    weights: shared.WeightsOption = None,
    from_scratch: shared.FromScratchOption = False,
    supervision: Annotated[str | None, option("--supervision", "KIND", _SUPERVISION_HELP)] = None,
    teacher: Annotated[
        str | None, option("--teacher", "MATCHER", "Learn from its maps: anything that --stereo takes.")
    ] = None,
    epochs: shared.EpochsOption = None,
    minutes: shared.MinutesOption = None,
    max_disparity: Annotated[
        int | None, option("--max-disparity", "PX", "The network's range in pixels.  [default: its own]")
    ] = None,
    disparity_scale: Annotated[
        float | None, option("--disparity-scale", "N", "What stored true disparities are divided by.")
    ] = None,
    image_size: shared.ImageSizeOption = None,
    batch: shared.BatchOption = None,
    device: shared.DeviceOption = None,
    nodes: shared.NodesOption = None,
    options: shared.SetOption = None,
    seed: shared.TrainSeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train or fine-tune a stereo network, with true disparity or without. The same command resumes it."""
    from toolkit.base.files import validate
    from toolkit.stereo.choice import parse_choice
    from toolkit.training.launch import is_follower
    from toolkit.training.settings import TrainSettings
    from toolkit.training.stereo.launch import network_in, outcome, train_stages, train_stereo

    start = None if weights is None else parse_choice(weights)
    given = shared.given_settings(
        context,
        supervision=supervision,
        teacher=teacher,
        max_disparity_px=max_disparity,
        disparity_scale=disparity_scale,
        network=(start and start.options) or None,
    )
    if start:
        given["weights"] = start.path
    if recipe is not None:
        folder = out or defaults.RUNS / "stereo" / recipe.stem
        outcomes = train_stages(recipe, given, dataset, folder)
    else:
        model = model or (start.name if start else None)
        if model is None and weights is None:
            raise ToolkitError("Name a network with --model, such as psmnet: `bt models` lists them.")
        given["model"] = model.lower() if model else network_in(given["weights"])
        run = train_stereo(validate(given, TrainSettings, "The command"), dataset, out)
        folder, outcomes = run.folder, [] if is_follower() else [outcome(run)]
    if not is_follower():
        _show(outcomes, as_json)
        console.note(f"Curves and sample maps: tensorboard --logdir {folder}")
        console.note(
            f"Use it with: bt locate LEFT RIGHT --calib FILE --stereo {folder}{'/RUN' * bool(recipe)}"
        )
    shared.check_runs([each.error for each in outcomes])


def _show(outcomes: Sequence["Outcome"], as_json: bool) -> None:
    for each in outcomes:
        if each.skipped:
            names = ", ".join(each.skipped[:3]) + ", ..." * (len(each.skipped) > 3)
            console.note(
                f"{each.name}: skipped {len(each.skipped)} of the pairs, with no valid pixel: {names}"
            )
        if not (each.after or each.error):
            console.note(
                f"{each.name} is not scored: no test pair has true disparity. "
                "`bt evaluate` compares the branch distances that it leads to."
            )
    if as_json:
        console.print_json({"runs": [each.model_dump() for each in outcomes]})
        return

    def change(each: "Outcome", figure: str) -> str | None:
        scores: list[HeldOut] = [score for score in (each.before, each.after) if score]
        values = [value for score in scores if (value := getattr(score, figure)) is not None]
        return " -> ".join(f"{v:.1%}" if "bad" in figure else f"{v:.2f}" for v in values) or None

    figures = {
        "EPE px": "epe_px",
        "bad-3": "bad3",
        "branch EPE px": "branch_epe_px",
        "branch bad-3": "branch_bad3",
    }
    console.table(
        ("run", "model", "supervision", "steps", "skipped", "test pairs", *figures),
        (
            [
                each.name,
                each.model,
                each.supervision,
                each.steps,
                len(each.skipped),
                each.after and each.after.pairs,
            ]
            + [change(each, figure) for figure in figures.values()]
            for each in outcomes
        ),
    )
