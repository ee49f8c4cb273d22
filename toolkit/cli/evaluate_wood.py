"""`bt evaluate wood`."""

from pathlib import Path
from typing import Annotated

import typer

from toolkit.base.console import say
from toolkit.cli.evaluate_options import CountOption, split_option
from toolkit.cli.options import DatasetOption, JsonOption


def evaluate_wood(
    dataset: DatasetOption = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            "--weights",
            metavar="MODEL",
            help="wood-lite, a run folder or a weights file. Repeatable.  "
            "[default: wood-lite and the data set's finished runs]",
        ),
    ] = None,
    split: Annotated[str, split_option()] = "test",
    count: CountOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write report.html, results.json and summary.csv.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score the depth of wood behind leaves, on the whole image and on the skeleton."""
    from toolkit.datasets.embedded_wood import resolve_wood_dataset
    from toolkit.evaluation import wood_report
    from toolkit.evaluation.outputs import REPORT, load_models, short_path
    from toolkit.evaluation.wood import frames_to_score, score_models
    from toolkit.occlusion.finder import WoodFinder
    from toolkit.occlusion.models import DEFAULT_MODEL
    from toolkit.training.runs import finished_runs

    if out:
        wood_report.check_out(out)
    finders = load_models({name: name for name in models or [DEFAULT_MODEL]}, WoodFinder.load, None)
    store = resolve_wood_dataset(dataset, split)
    pairs, notes = frames_to_score(store, split, count), list[str]()
    if not models:
        runs = {short_path(run.folder): run.folder for run in finished_runs(store, "wood")}
        finders |= load_models(
            {f"./{n}" if n in finders else n: f for n, f in runs.items()}, WoodFinder.load, notes
        )
    content = wood_report.results(score_models(finders, pairs), pairs, notes)
    if out:
        wood_report.write_report(out, content, wood_report.example_pictures(finders, pairs))
        content |= {"report": out / REPORT}
    wood_report.show(content, as_json)
    if out and not as_json:
        say(f"Report: {out / REPORT}")
