"""The contact sheet: pairs side by side, with their outlines and numbered branches."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from toolkit.annotations.outline import BRANCH, draw_outlines, outline_colour
from toolkit.base import console, images
from toolkit.base.arrays import Array
from toolkit.base.threads import in_threads
from toolkit.datasets.records import View
from toolkit.datasets.stored_pair import StoredPair

_WIDTH_PX = 2400
_GAP_PX = 6
_CAPTION_PX = 28
_PAPER = 32


def contact_sheet(pairs: Sequence[StoredPair]) -> Array:
    """(H, W, 3) RGB. The fewer the pairs, the larger they are drawn."""
    per_pair = max(len(pair.views) for pair in pairs)
    columns = min(6 // per_pair, max(1, round(math.sqrt(len(pairs) / per_pair))))
    tile_width = _WIDTH_PX // columns
    view_width = (tile_width - 2 * _GAP_PX) // per_pair
    tallest = min(1.5, max(pair.size_wh[1] / pair.size_wh[0] for pair in pairs))
    view_height = max(1, round(view_width * tallest))
    tile_height = view_height + _CAPTION_PX + _GAP_PX
    sheet = np.full((math.ceil(len(pairs) / columns) * tile_height, _WIDTH_PX, 3), _PAPER, np.uint8)
    drawn = in_threads(lambda p: [_picture(p, view, (view_width, view_height)) for view in p.views], pairs)
    for index, (pair, pictures) in enumerate(console.track(drawn, "Drawing", len(pairs))):
        x, y = index % columns * tile_width, index // columns * tile_height
        for side, picture in enumerate(pictures):
            sheet[y + _CAPTION_PX :, x + side * (view_width + 2) :][: len(picture), : picture.shape[1]] = (
                picture
            )
        facts = [pair.name, pair.split, pair.set_distance_m and f"{pair.set_distance_m:g} m"]
        caption = np.full((_CAPTION_PX, tile_width, 3), _PAPER, np.uint8)
        images.put_label(caption, "   ".join(str(fact) for fact in facts if fact), (0, 0), 16)
        sheet[y : y + _CAPTION_PX, x : x + tile_width] = caption
    return sheet


def _picture(pair: StoredPair, view: View, room_wh: tuple[int, int]) -> Array:
    scale = min(room / side for room, side in zip(room_wh, pair.size_wh, strict=True))
    size_wh = [max(1, int(side * scale)) for side in pair.size_wh]
    picture = cv2.resize(pair.image(view), size_wh, interpolation=cv2.INTER_AREA)
    outlines = pair.outlines(view, drafts=True)
    if outlines is None or any(outline.model_labelled for outline in outlines):
        images.put_label(picture, "unlabelled" if outlines is None else "model-labelled", (0, size_wh[1]), 12)
    draw_outlines(picture, outlines or [], scale)
    branches = [(index, outline) for index, outline in enumerate(outlines or []) if outline.label == BRANCH]
    for number, (index, outline) in enumerate(branches if view == "left" else [], 1):
        if at_px := outline.inner_point_px(pair.size_wh):
            corner_px = (at_px[0] * scale + 3, at_px[1] * scale + 3)
            images.put_label(
                picture, str(number), corner_px, max(10, size_wh[0] // 70), outline_colour(index, outline)
            )
    return picture
