"""From outlines to branches: traces each limb, finds each branch's root, and places the cuts."""

from collections.abc import Sequence

import numpy as np

from toolkit.annotations.outline import TRUNK, Outline
from toolkit.camera.pair import StereoPair
from toolkit.positioning.branch import Branch, Status
from toolkit.positioning.trace.centre_line import centre_lines
from toolkit.positioning.trace.curve import middle
from toolkit.positioning.trace.edges import snap_to_edges
from toolkit.positioning.trace.junction import P, Junction, find_junction, place_cut
from toolkit.positioning.trace.limb import colour_gain, trace_limb
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.positioning.trace.tube import Tube

AXIS_STRIDE = 3


def trace_branches(pair: StereoPair, outlines: Sequence[Outline], settings: TraceSettings) -> list[Branch]:
    """A Branch for each outline that is no trunk, in order. Outlines are in the rectified left view."""
    gain, range_px = colour_gain(pair), pair.rig.disparity_range_px(settings.nearest_m)

    def trace(outline: Outline) -> list[Tube] | Status:
        tubes = []
        for curve in centre_lines(outline, pair.rig.size_wh):
            limb = trace_limb(pair, snap_to_edges(pair.left, curve), gain, range_px)
            if isinstance(limb, Tube):
                tubes.append(limb)
            elif not tubes:
                return limb
        return tubes or Status.TOO_SMALL

    traced = [trace(outline) for outline in outlines]
    wood = [(i, tube) for i, tubes in enumerate(traced) if isinstance(tubes, list) for tube in tubes]
    return [
        _branch(tubes, [tube for j, tube in wood if j != i], settings) if isinstance(tubes, list) else Branch(tubes)
        for i, tubes in enumerate(traced)
        if outlines[i].label != TRUNK
    ]


def _rooted(tube: Tube, others: list[Tube]) -> tuple[Tube, Junction | None]:
    """The tube root first: from its junction, or else from its thicker end."""
    ends = [tube, tube.reversed()] if tube.taper >= 1 else [tube.reversed(), tube]
    for end in ends:
        junctions = [j for other in others if end.taper > P["taper"] and (j := find_junction(end, other))]
        if junctions:
            return end, max(junctions, key=lambda junction: junction.along_m)
    return ends[0], None


def _branch(tubes: list[Tube], others: list[Tube], settings: TraceSettings) -> Branch:
    main, junction = _rooted(tubes[0], others)
    shares = [tube.curve.seen * tube.curve.step_px for tube in tubes]
    length_px = sum(share.sum() for share in shares)
    distance_m = sum(share @ tube.bark_m for share, tube in zip(shares, tubes, strict=True)) / length_px
    sigma_m = sum(np.linalg.norm(share @ tube.scatter_m) for share, tube in zip(shares, tubes, strict=True))
    kept = np.linspace(0, len(main.axis_m) - 1, len(main.axis_m) // AXIS_STRIDE).astype(int)
    return Branch(
        Status.OK,
        distance_m=float(distance_m),
        sigma_m=float(sigma_m / length_px),
        diameter_mm=2000 * middle(main.radius_m[main.curve.seen]),
        axis_m=main.axis_m[kept],
        radius_m=main.radius_m[kept],
        forks_m=tuple(tube.axis_m[::AXIS_STRIDE] for tube in tubes[1:]),
        cut=junction and place_cut(main, junction, settings),
    )
