"""The four kinds of stage, what each is given, and the table of them by name."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("a window needs a centre, so its side must be odd")
    return size


Window = Annotated[int, Field(ge=3, le=63), AfterValidator(_odd)]
Positive = Annotated[float, Field(ge=1e-3, le=1e6)]
Weight = Annotated[float, Field(ge=0, le=1e6)]


def _table(module: str, *classes: str) -> dict[str, str]:
    return {_name(name): f"toolkit.stereo.{module}:{name}" for name in classes}


def _name(class_name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "-", class_name).lower()


STAGES = {
    "cost": _table("classical.costs", "AD", "SD", "SAD", "SSD", "NCC", "ZNCC", "Rank", "Census")
    | _table("survey.stages", "McCnn", "McCnnAccurate"),
    "aggregation": _table("classical.aggregation", "FixedWindow", "MultipleWindows", "Diffusion", "Gaussian")
    | _table("classical.aggregation", "Bilateral", "Guided", "CrossBased"),
    "selection": _table("classical.selection", "WinnerTakesAll", "DynamicProgramming", "SemiGlobal")
    | _table("classical.graph_cut", "GraphCut"),
    "penalties": _table("classical.selection", "Contrast") | _table("survey.stages", "SgmNets"),
    "refinement": _table("classical.refinement", "LeftRight", "SubPixel", "HoleFilling", "Median")
    | _table("classical.refinement", "Bilateral", "WLS"),
}


@dataclass(frozen=True, eq=False)
class Band:
    """The `rows` now being matched, of whole views: (H, W) uint8 grey, and the left one in RGB."""

    left: Array
    right: Array
    left_rgb: Array
    rows: slice

    @property
    def views(self) -> tuple[Array, Array]:
        return self.left[self.rows], self.right[self.rows]

    @property
    def guide(self) -> Array:
        return self.left_rgb[self.rows]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What outlives the cost volume, as (H, W) float32 maps.

    Attributes:
        chosen_px: the selection's whole disparities.
        vertex_px: how far from them the parabola through three costs is lowest.
        right_px: the right view's disparities; NaN unless a refinement `needs_right`.
    """

    left_rgb: Array
    chosen_px: Array
    vertex_px: Array
    right_px: Array


class Stage(BaseModel):
    """A step and its checked options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    kind: ClassVar[str]
    bytes_per_px: ClassVar[int] = 64  # working memory besides cost volumes

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            faults = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())
            known = ", ".join(type(self).model_fields) or "none"
            raise ToolkitError(f"Mend the {self.kind} '{self.name}' ({faults}). Options: {known}.") from error

    @property
    def name(self) -> str:
        return _name(type(self).__name__)

    @property
    def reach_px(self) -> int:
        """How many rows away a pixel can still matter."""
        return int(getattr(self, "window_px", 0)) // 2

    @classmethod
    def named(cls, given: object) -> Self:
        """A stage of this kind from itself, from its name, or from {name: options}."""
        if isinstance(given, cls):
            return given
        table = STAGES[cls.kind]
        single = isinstance(given, Mapping) and len(given) == 1
        name, options = next(iter(cast(Mapping[Any, Any], given).items())) if single else (given, None)
        if not isinstance(name, str) or not isinstance(options or {}, Mapping):
            raise ToolkitError(f"Give each {cls.kind} as NAME, or as {{NAME: {{OPTION: VALUE}}}}.")
        if name.lower() not in table:
            raise ToolkitError(f"There is no {cls.kind} '{name}'. Choose one of: {', '.join(table)}.")
        return cast(
            Self, resolve_name(table[name.lower()])(**{str(k): v for k, v in (options or {}).items()})
        )


class Cost(Stage):
    kind = "cost"

    @property
    def unit(self) -> float:
        """About what a wrong match costs. Volumes are divided by it, so that penalties suit any cost."""
        return 1.0

    @abstractmethod
    def prepare(self, band: Band) -> Callable[[int], Array]:
        """From d to the (rows, W) float32 cost, 0 or more, of matching left x with right x - d."""


class Aggregation(Stage):
    kind = "aggregation"

    @abstractmethod
    def prepare(self, band: Band) -> Callable[[Array], Array]:
        """From one disparity's (rows, W) float32 costs to their weighted mean around each pixel."""


class Selection(Stage):
    kind = "selection"
    volumes: ClassVar[int] = 1  # held at once
    whole_image: ClassVar[bool] = False
    takes_lowest: ClassVar[bool] = True  # its labels are the lowest of the costs that it returns

    @abstractmethod
    def __call__(self, volume: Array, band: Band) -> tuple[Array, Array]:
        """For (rows, W, D) float32 costs: (rows, W) indices along D, and the volume they were chosen by."""


class Penalties(Stage):
    kind = "penalties"

    @abstractmethod
    def __call__(self, band: Band, step_yx: tuple[int, int]) -> tuple[Array, Array]:
        """(rows, W) factors on P1 and on P2, for a path that reaches each pixel p from p - step."""


class Refinement(Stage):
    kind = "refinement"
    guesses: ClassVar[bool] = False
    needs_right: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, disparity_px: Array, evidence: Evidence) -> Array:
        """A new (H, W) float32 map, NaN where unknown."""
