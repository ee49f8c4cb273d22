"""Starting stereo runs: one, or the stages of a recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolkit.base import files
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.datasets.stereo.sets import locate_set, open_stereo_set
from toolkit.stereo.networks.table import network_spec
from toolkit.training.launch import train_run
from toolkit.training.recipe_loop import Table, run_recipe
from toolkit.training.recipes import START, merged_runs
from toolkit.training.runs import Run
from toolkit.training.settings import TrainSettings
from toolkit.training.stereo.options import read_options
from toolkit.training.stereo.results import METRICS_NAME, Outcome
from toolkit.training.stereo.sources import holds_triplets, is_simulator, open_sources
from toolkit.training.tasks import require_loop

TABLE_NAME = "stereo-runs.json"

Data = Path | str | None


def train_stereo(settings: TrainSettings, dataset: Data = None, out: Path | None = None) -> Run:
    """The finished run. `dataset` is a folder, a set's name, the simulator, or None for the default."""
    settings = _settled(settings, dataset)
    source = open_sources(dataset, settings, read_options(settings))

    def check() -> str:
        require_loop()
        if settings.weights is not None and not settings.weights.exists():
            raise ToolkitError(f"{settings.weights} does not exist: give a weights file or a run folder.")
        if source.val[0] in source.train and not read_options(settings).overfit:
            note(f"{source.path} has only one pair to train on, so that pair also picks the best epoch.")
        return f"{len(source.train)} training and {len(source.val)} validation pairs"

    return train_run("stereo", settings, source, out, check)


def outcome(run: Run) -> Outcome:
    return files.read_model(run.folder / METRICS_NAME, Outcome)


def train_stages(recipe: Path, overrides: Mapping[str, Any], dataset: Data, folder: Path) -> list[Outcome]:
    """Trains each run of a recipe in a folder of its name. A failure becomes that run's outcome."""
    stages = read_stages(recipe, overrides, dataset)
    for _, data in stages.values():
        if data is not None and not is_simulator(data):
            locate_set(data)
    runs = {name: settings for name, (settings, _) in stages.items()}
    table = Table(
        TABLE_NAME,
        outcome,
        lambda name, cause: Outcome(name=name, model=runs[name].model, error=cause),
        lambda where, rows: files.write_json(where / TABLE_NAME, {"runs": [r.model_dump() for r in rows]}),
    )
    return run_recipe(runs, folder, lambda one, out: train_stereo(one, stages[out.name][1], out), table)


def read_stages(
    recipe: Path, overrides: Mapping[str, Any], dataset: Data
) -> dict[str, tuple[TrainSettings, Data]]:
    """Each run's settings and data, all checked before any starts.

    `dataset` serves the runs that name no data, and `score_on: dataset` stands for it.
    A start among the overrides is for the runs that follow no other.
    """
    start = {key: overrides[key] for key in START & overrides.keys()}
    others = {key: value for key, value in overrides.items() if key not in start}
    stages: dict[str, tuple[TrainSettings, Data]] = {}
    for name, fields in merged_runs(recipe, others).items():
        data = fields.pop("dataset", dataset)
        if not isinstance(data, Path | str | None):
            raise ToolkitError(f"The run '{name}' of {recipe} needs one folder or name as its dataset.")
        if str(fields.get("weights")) in stages:
            fields |= {"from_scratch": False}
        elif start:
            fields |= {"weights": None, "from_scratch": False} | start
        settings = files.validate(fields, TrainSettings, f"The run '{name}' of {recipe}")
        if settings.options.get("score_on") == "dataset":
            settings = _with(settings, score_on=str(dataset or open_stereo_set(None).path))
        stages[name] = _settled(settings, data), data
    return stages


def network_in(weights: Path) -> str:
    """The name of the network that a file or run holds."""
    require_loop()
    from toolkit.stereo.networks.weights import load_network

    return load_network(weights).name


def _settled(settings: TrainSettings, dataset: Data) -> TrainSettings:
    """Checked, and with the kind of supervision stated."""
    spec, options = network_spec(settings.model), read_options(settings)
    if settings.weights is None and not settings.from_scratch:
        where = f"are at {spec.weights_url}" if spec.weights_url else "do not load here"
        raise ToolkitError(
            f"The published weights of {settings.model} {where} (none is downloaded for you). Give --weights "
            "FILE to fine-tune a checkpoint, --weights RUN for an earlier run, or --from-scratch."
        )
    supervision = options.supervision
    if "supervision" not in settings.options:
        triplets = holds_triplets(dataset) or (settings.model == "nerf-stereo" and is_simulator(dataset))
        supervision = "distil" if options.teacher else "nerf" if triplets else "truth"
    if (supervision == "distil") != bool(options.teacher):
        raise ToolkitError("--supervision distil and --teacher MATCHER go together: give both, or neither.")
    return _with(settings, supervision=supervision)


def _with(settings: TrainSettings, **options: str) -> TrainSettings:
    return settings.model_copy(update={"options": settings.options | options})
