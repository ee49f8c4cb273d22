"""One update as a picture."""

import cv2

from toolkit.base.arrays import Array
from toolkit.base.images import put_label
from toolkit.positioning.branch import Status
from toolkit.positioning.overlay import CUT_COLOUR, draw_overlay
from toolkit.positioning.stream.update import Update

_LEGIBLE_WIDTH_PX = 1000  # down to which the overlay's lettering can be shrunk


def shrunk(view: Array, width_px: int) -> Array:
    """No wider than `width_px`, and with even sides, as video needs."""
    scale = min(width_px / view.shape[1], 1.0)
    width, height = (round(side * scale) // 2 * 2 for side in view.shape[1::-1])
    return (
        view[:height, :width]
        if scale == 1
        else cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA)
    )


def draw_update(update: Update, width_px: int) -> Array:
    """The left view with its branches, the frame's number, and what was lost or went wrong."""
    zoom = max(_LEGIBLE_WIDTH_PX / width_px, 1.0)
    picture = shrunk(draw_overlay(update.left, update.in_camera_frame, update.rig, zoom), width_px).copy()
    text_px = max(12, picture.shape[1] // 80)
    put_label(picture, f"frame {update.frame}", (0, 0), text_px)
    lost = ", ".join(str(branch.id) for branch in update.branches if branch.status is Status.LOST)
    if update.problem or lost:
        put_label(picture, update.problem or f"lost: {lost}", (0, picture.shape[0]), text_px, CUT_COLOUR)
    return picture
