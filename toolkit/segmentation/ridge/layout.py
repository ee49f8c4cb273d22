"""What the ridge network's output means. Training and inference both read it from here.

The network sees the image shrunk to *working pixels* (first centre at 0.5) and answers on a grid of
cells. Each cell has one slot for each of `BINS` directions, so branches that cross fill different
slots. Channel `field * BINS + slot` holds:

    PRESENCE  logit that a centre line of about this direction passes near the cell
    OFFSET    distance to that line along its normal (-sin, cos), in units of `reach_px`
    TURN      the line's angle less the slot's, in units of `BIN_RAD`
    RADIUS    log of its half width over `RADIUS_UNIT_PX`

After them come the branch mask and the trunk mask, as one logit for each pixel of the cell.
"""

import math

CELL_PX = 4
BINS = 6
BIN_RAD = math.pi / BINS
PRESENCE, OFFSET, TURN, RADIUS = range(4)
FIELDS = 4
MASKS_AT = BINS * FIELDS
CHANNELS = MASKS_AT + 2 * CELL_PX**2
RADIUS_UNIT_PX = 3.0
REACH_PX = 3.0
REACH_PER_RADIUS = 0.3
"""A cell answers for a line within `reach_px` = REACH_PX + REACH_PER_RADIUS * radius."""

LONG_SIDE_PX = 960
LONG_SIDE_KEY = "ridge.long_side_px"
"""The ONNX metadata entry that marks a ridge model and says how far it shrinks images."""
