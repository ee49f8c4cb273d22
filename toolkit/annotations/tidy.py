"""From sheets as files give them to outlines that can be trained on, naming each change."""

from collections import Counter
from dataclasses import replace

import numpy as np
from PIL import ExifTags, Image

from toolkit.annotations.classes import NO_CLASS
from toolkit.annotations.names import parts_of
from toolkit.annotations.outline import Outline
from toolkit.annotations.reading import Sheet
from toolkit.annotations.shapes import clipped_ring, measure_rings
from toolkit.base.arrays import Array

_LEAST_AREA_PX = 1e-3
_BATCH = 100
_ROUNDING_PX = 0.01


def drop_boxes(sheets: list[Sheet]) -> None:
    """A rectangle is a box round an object where its class also has real outlines, and else a region."""
    if not any(sheet.rectangles for sheet in sheets):
        return
    outlined = {each.label for sheet in sheets for each in sheet.outlines if each not in sheet.rectangles}
    for sheet in sheets:
        for index, outline in enumerate(sheet.outlines):
            if outline in sheet.rectangles and outline.label in outlined:
                sheet.skip("box", sheet.regions[index])
            elif outline in sheet.rectangles:
                sheet.note("rectangle kept as a polygon", sheet.regions[index])
        _keep(sheet, [None if o in sheet.rectangles and o.label in outlined else o for o in sheet.outlines])


def unlink_shared_images(sheets: list[Sheet]) -> None:
    """Of several entries that found one file, only one that names it best keeps it."""
    uses = Counter(str(sheet.path) for sheet in sheets if sheet.path)
    rivals: dict[object, list[tuple[int, Sheet]]] = {}
    for sheet in sheets:
        if sheet.path and uses[str(sheet.path)] > 1:
            pairs = zip(parts_of(sheet.name)[::-1], sheet.path.parts[::-1], strict=False)
            rivals.setdefault(sheet.path, []).append((sum(ours == theirs for ours, theirs in pairs), sheet))
    for claims in rivals.values():
        best = [sheet for fit, sheet in claims if fit == max(fit for fit, _ in claims)]
        for _, sheet in claims:
            if best != [sheet]:
                sheet.path = sheet.file_size_wh = None
                sheet.note("several entries fit one image file, so it is not linked to this one")


def turn_upright(sheet: Sheet) -> None:
    """Moves labels drawn on a photo's stored pixels to where EXIF turns them."""
    width, height = sheet.size_wh
    if sheet.path is None or width == height or sheet.file_size_wh != (height, width):
        return
    with Image.open(sheet.path) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    if orientation not in (5, 6, 7, 8):
        return
    mirrored = np.array([orientation in (6, 7), orientation in (7, 8)])

    def turned(ring: Array) -> Array:
        return np.where(mirrored, (height, width) - ring[:, ::-1], ring[:, ::-1])

    sheet.outlines = [outline.mapped(turned) for outline in sheet.outlines]
    sheet.size_wh = (height, width)
    sheet.note("labels turned with the image's EXIF rotation")


def fit_to_image(sheet: Sheet) -> None:
    """Follows an image that was turned or resized since it was labelled, and lets go of any other."""
    turn_upright(sheet)
    if sheet.file_size_wh is None or sheet.file_size_wh == sheet.size_wh:
        return
    scale = np.divide(sheet.file_size_wh, sheet.size_wh)
    sizes = "labelled at {}x{}, image {}x{}".format(*sheet.size_wh, *sheet.file_size_wh)
    if abs(scale[0] / scale[1] - 1) < 0.01:
        sheet.outlines = [outline.mapped(lambda ring: ring * scale) for outline in sheet.outlines]
        sheet.size_wh = sheet.file_size_wh
        sheet.note("labels scaled to the resized image", sizes)
    else:
        sheet.path = None
        sheet.note("the image file has another shape than was labelled, so it is not linked", sizes)


def note_missing_classes(sheets: list[Sheet]) -> None:
    if any(outline.label != NO_CLASS for sheet in sheets for outline in sheet.outlines):
        for sheet in sheets:
            for outline, region in zip(sheet.outlines, sheet.regions, strict=True):
                if outline.label == NO_CLASS:
                    sheet.note(f"has no class, so it is called '{NO_CLASS}'", region)


def mend_outlines(sheets: list[Sheet]) -> None:
    """Cuts outlines to their image, and drops repeats and rings that enclose nothing."""
    for start in range(0, len(sheets), _BATCH):
        for sheet in _doubtful(sheets[start : start + _BATCH]):
            _mend_sheet(sheet)


def _mend_sheet(sheet: Sheet) -> None:
    kept: list[Outline | None] = []
    seen = set()
    for outline, region in zip(sheet.outlines, sheet.regions, strict=True):
        key = (outline.label, *(ring.tobytes() for ring in (*outline.rings, *outline.holes)))
        if key in seen and outline.rings:
            sheet.note("left out, since it repeats another outline exactly", region)
            kept.append(None)
        else:
            seen.add(key)
            kept.append(_mended(outline, sheet, region))
    _keep(sheet, kept)


def _doubtful(sheets: list[Sheet]) -> list[Sheet]:
    """The few sheets that may need mending, found by checking all rings at once."""
    doubts = np.zeros(len(sheets), bool)
    rings: list[Array] = []
    owners: list[int] = []
    for index, sheet in enumerate(sheets):
        for outline in sheet.outlines:
            if not outline.rings or min(map(len, outline.rings)) < 3:
                doubts[index] = True
            else:
                rings += outline.rings
                owners += [index] * len(outline.rings)
    if rings:
        _, lows, highs, areas = measure_rings(rings)
        owner = np.array(owners)
        sizes_wh = np.array([sheet.size_wh for sheet in sheets])[owner]
        doubts[owner[((lows < 0) | (highs > sizes_wh)).any(axis=1) | (areas <= _LEAST_AREA_PX)]] = True
        order = np.lexsort((*lows.T, areas, owner))
        twins = (np.diff(np.column_stack((owner, areas, lows))[order], axis=0) == 0).all(axis=1)
        doubts[owner[order[1:][twins]]] = True
    return [sheet for sheet, doubt in zip(sheets, doubts, strict=True) if doubt]


def _mended(outline: Outline, sheet: Sheet, region: str) -> Outline | None:
    left, top, right, bottom = outline.bounds_px
    outside_px = max(-left, -top, right - sheet.size_wh[0], bottom - sheet.size_wh[1])
    if outside_px > 0:
        outline = outline.mapped(lambda ring: clipped_ring(ring, sheet.size_wh))
    rings = tuple(filter(_encloses_something, outline.rings))
    if not rings:
        sheet.partial = True
        sheet.note("left out, since it encloses nothing of the image", region)
        return None
    if outside_px > _ROUNDING_PX:
        sheet.note("cut at the image's border", f"{region} ({outside_px:.1f} px outside)")
    if len(rings) < len(outline.rings):
        sheet.note("a piece that encloses nothing of the image is left out", region)
    return replace(outline, rings=rings, holes=tuple(filter(_encloses_something, outline.holes)))


def _encloses_something(ring: Array) -> bool:
    """Sums unsigned triangles, so that a figure of eight counts."""
    spokes = ring[1:] - ring[:1]
    return bool(
        np.abs(spokes[:-1, 0] * spokes[1:, 1] - spokes[:-1, 1] * spokes[1:, 0]).sum() > _LEAST_AREA_PX
    )


def _keep(sheet: Sheet, outlines: list[Outline | None]) -> None:
    sheet.regions = [region for region, kept in zip(sheet.regions, outlines, strict=True) if kept]
    sheet.outlines = [outline for outline in outlines if outline]
