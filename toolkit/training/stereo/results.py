"""What a finished stereo run says of itself, in `metrics.json`."""

from pydantic import BaseModel

METRICS_NAME = "metrics.json"


class HeldOut(BaseModel):
    """Errors against true disparity, pooled over fixed windows of test pairs. `bad3` is a share."""

    pairs: int
    epe_px: float | None
    bad3: float | None
    branch_epe_px: float | None
    branch_bad3: float | None


class Outcome(BaseModel):
    """`before` is of the weights that it started from. `skipped` names the pairs with no valid pixel."""

    name: str
    model: str
    supervision: str | None = None
    steps: int | None = None
    skipped: list[str] = []
    before: HeldOut | None = None
    after: HeldOut | None = None
    error: str | None = None
