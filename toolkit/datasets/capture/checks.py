"""What is wrong with a shot, found while it can still be taken again."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolkit.base import defaults
from toolkit.camera.alignment import PairError
from toolkit.camera.pair import StereoPair, prepare_pair
from toolkit.camera.sources.source import Frame
from toolkit.datasets.capture import presence, quality
from toolkit.datasets.similar import look_alike
from toolkit.datasets.stored_pair import StoredPair

CHECKS = ("blur", "clipping", "tint", "alignment", "duplicate", "distance")

MAX_DEFOCUS_PX, MAX_SMEAR_PX = 1.8, 3.0
MAX_WHITE_SHARE, MAX_BLACK_SHARE = 0.35, 0.6
MAX_TINT, MAX_BRIGHTNESS_GAP = 0.2, 0.4
MAX_ROW_OFFSET_PX = 1.5
DISTANCE_FACTOR = 1.25


@dataclass(frozen=True)
class Review:
    """findings: by the name of the check that failed, what to do. measures: what the checks saw."""

    findings: dict[str, str]
    measures: dict[str, float]


def review(frame: Frame, distance_m: float | None, stored: Sequence[StoredPair]) -> Review:
    """Checks a frame, also against the pairs already stored."""
    result = Review({}, {})
    _check_views(frame, result)
    try:
        pair = prepare_pair(frame.left, frame.right, frame.rig)
    except PairError as error:
        result.findings["alignment"] = str(error)
    else:
        _check_geometry(pair, distance_m, result)
    if twin := look_alike(frame.left, stored):
        result.findings["duplicate"] = f"It repeats {twin.name}: move the camera or the branch."
    return result


def _check_views(frame: Frame, result: Review) -> None:
    views = (frame.left, frame.right)
    defocus_px, smear_px = map(max, *(quality.blur_px(view) for view in views))
    white, black = map(max, *(quality.clipped_shares(view) for view in views))
    tint, gap = quality.eye_difference(*views)
    result.measures.update(blur_px=smear_px, white_share=white, black_share=black, tint=tint)
    if defocus_px > MAX_DEFOCUS_PX or smear_px > MAX_SMEAR_PX:
        result.findings["blur"] = (
            f"Edges are blurred by {smear_px:.1f} px: hold still, add light, or clean the lenses."
        )
    if white > MAX_WHITE_SHARE:
        result.findings["clipping"] = f"{white:.0%} of a view is burnt out: turn away from the light."
    elif black > MAX_BLACK_SHARE:
        result.findings["clipping"] = f"{black:.0%} of a view is black: add light."
    if tint > MAX_TINT or gap > MAX_BRIGHTNESS_GAP:
        result.findings["tint"] = (
            f"The eyes differ by {tint:.0%} in colour and {gap:.0%} in brightness: shade the lenses, "
            "or plug the camera in again."
        )


def _check_geometry(pair: StereoPair, distance_m: float | None, result: Review) -> None:
    if pair.rows.count:
        offset_px = float(pair.rows.at((pair.rig.cx_px, pair.rig.cy_px)))
        result.measures["row_offset_px"] = offset_px
        if abs(offset_px) > MAX_ROW_OFFSET_PX:
            result.findings["alignment"] = (
                f"The views' rows are misaligned by {abs(offset_px):.1f} px: keep a few shots for "
                "`bt calibrate`, then capture with the corrected rig."
            )
    if distance_m is None:
        return
    depth_m = presence.depth_map(pair, min(defaults.NEAREST_M, distance_m / 2))
    if not presence.stands_between(depth_m, distance_m / DISTANCE_FACTOR, distance_m * DISTANCE_FACTOR):
        nearest_m = presence.nearest_thing_m(depth_m)
        seen = f", and the nearest thing is at about {nearest_m:.1f} m" if nearest_m else ""
        result.findings["distance"] = (
            f"Nothing stands near {distance_m:g} m{seen}: move the camera, or correct --distance."
        )
