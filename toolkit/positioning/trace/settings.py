"""What a user may choose about the tracer."""

from dataclasses import dataclass

from toolkit.base import defaults


@dataclass(frozen=True)
class TraceSettings:
    """Attributes:
    nearest_m: the near end of the search range.
    stand_off_mm: how far along the axis the cut lies from the parent's surface.
    max_diameter_mm: the thickest wood that the tool takes; thicker wood gets no cut.
    """

    nearest_m: float = defaults.NEAREST_M
    stand_off_mm: float = defaults.STAND_OFF_MM
    max_diameter_mm: float = defaults.MAX_DIAMETER_MM
