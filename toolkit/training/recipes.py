"""Recipes: YAML files that name many runs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from toolkit.base import files
from toolkit.segmentation.models import find_model
from toolkit.training.settings import TrainSettings

RunName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=60)]
START = {"weights", "from_scratch"}


class Recipe(BaseModel):
    """`settings` hold for every run. A run's name is its folder, and its model unless it gives one."""

    model_config = ConfigDict(extra="forbid")

    settings: dict[str, Any] = {}
    runs: dict[RunName, dict[str, Any] | None] = Field(min_length=1, max_length=1000)


def read_recipe(
    path: Path, overrides: Mapping[str, Any], check_model: Callable[[str], object] = find_model
) -> dict[str, TrainSettings]:
    """The settings of each run by name, all checked before any starts. `overrides` win over the file."""
    runs = {}
    for name, fields in merged_runs(path, overrides).items():
        runs[name] = files.validate(fields, TrainSettings, f"The run '{name}' of {path}")
        check_model(runs[name].model)
    return runs


def merged_runs(path: Path, overrides: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each run's fields, not yet checked: the file's settings, then its own, then `overrides`."""
    recipe = files.read_model(path, Recipe)
    runs = {}
    for name, own in recipe.runs.items():
        merged: dict[str, Any] = {"model": name}
        for layer in (recipe.settings, own or {}, overrides):
            if layer is overrides and "epochs" in overrides:  # other budgets would take its place
                merged.pop("minutes", None)
                if isinstance(options := merged.get("options"), dict):
                    merged["options"] = {key: value for key, value in options.items() if key != "steps"}
            if layer is overrides and overrides.keys() & START:  # the two exclude each other
                merged = {key: value for key, value in merged.items() if key not in START}
            both_have_options = all(isinstance(part.get("options"), dict) for part in (merged, layer))
            merged |= (
                {**layer, "options": merged["options"] | layer["options"]} if both_have_options else layer
            )
        runs[name] = merged
    return runs
