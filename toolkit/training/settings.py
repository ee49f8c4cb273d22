"""What a user can choose about one training run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from toolkit.base.errors import ToolkitError

DEFAULT_EPOCHS = 100


class TrainSettings(BaseModel):
    """Settings of one run. None leaves a value to the model's family."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str
    epochs: int = Field(DEFAULT_EPOCHS, ge=1, description="Passes over the training split.")
    seed: int = Field(0, ge=0, lt=2**31)
    from_scratch: bool = Field(False, description="Start from random weights.")
    weights: Path | None = Field(None, description="Run folder or weights file to fine-tune.")
    image_size: int | None = Field(None, ge=64, le=8192, description="Long side, in pixels.")
    batch: int | None = Field(None, ge=1, description="Images in one step.")
    minutes: float | None = Field(None, gt=0, description="Wall-clock budget; replaces epochs.")
    device: str | None = Field(
        None, pattern=r"^(cpu(:[1-9]\d?)?|\d+(,\d+)*)$", description="cpu, cpu:2, 0 or 0,1."
    )
    nodes: int = Field(1, ge=1, description="Machines that train together.")
    reference: bool = Field(False, description="The makers' settings, not ours for thin branches.")
    options: dict[str, JsonValue] = Field({}, description="Settings of the family's own trainer.")

    @property
    def cpu_processes(self) -> int:
        return int((self.device or "").partition(":")[2] or 1)

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.from_scratch and self.weights is not None:
            raise ValueError("--weights and --from-scratch exclude each other: give one")
        return self


def parse_options(assignments: Iterable[str]) -> dict[str, JsonValue]:
    """KEY=VALUE pairs. A value is read as JSON, or as True or False, and is text otherwise."""
    options: dict[str, JsonValue] = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not key or not text:
            raise ToolkitError(f"--set {assignment} needs the form KEY=VALUE, such as lr0=0.001.")
        try:
            options[key] = orjson.loads(text.lower() if text in ("True", "False") else text)
        except orjson.JSONDecodeError:
            options[key] = text
    return options
