"""Puts the outlines of a label export onto the stored views that they were drawn on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from toolkit.annotations.classes import NO_CLASS, ClassMap, for_dataset, mask_meaning
from toolkit.annotations.labelset import LabelledImage
from toolkit.annotations.outline import Outline
from toolkit.annotations.read import read_labels
from toolkit.annotations.reading import IMAGE_NOT_FOUND
from toolkit.base import console
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_image
from toolkit.camera.pair import split_frame
from toolkit.datasets.ingest.names import StoredView, ViewIndex
from toolkit.datasets.records import View
from toolkit.datasets.similar import is_copy, pixel_digest
from toolkit.datasets.store import Dataset
from toolkit.datasets.stored_pair import StoredPair
from toolkit.datasets.tally import Tally, is_replaceable, same_outlines


def read_export(
    path: Path,
    tally: Tally,
    class_map: ClassMap,
    *,
    images: Path | None = None,
    size_wh: tuple[int, int] | None = None,
    mask_values: str | None = None,
) -> list[LabelledImage]:
    """An export's images with only branches and trunks. A missing image file is no fault here.

    An image that is bare only because its regions could not be used is left out: it may well show wood.
    """
    given = read_labels(
        path, images=images, size_wh=size_wh, mask_values=mask_values or mask_meaning(class_map)
    )
    labels = for_dataset(given, class_map, str(path))
    tally.notes += [text for text in labels.notes if not text.endswith(IMAGE_NOT_FOUND)]
    usable = []
    for before, image in zip(given.images, labels.images, strict=True):
        classless = NO_CLASS not in class_map and any(each.label == NO_CLASS for each in before.outlines)
        if image.outlines or not (image.partial or classless):
            usable.append(image)
        else:
            tally.notes.append(f"{path}, {image.name}: not imported, since none of its regions could be used")
    return usable


@contextmanager
def image_file(image: LabelledImage) -> Iterator[Path | None]:
    """The labelled image's file, which is a temporary one where only the label file holds it."""
    if image.embedded is None:
        yield image.path
        return
    with TemporaryDirectory() as folder:
        path = Path(folder, "embedded")
        path.write_bytes(image.embedded)
        yield path


def import_labels(
    dataset: Dataset, labelled: Sequence[LabelledImage], tally: Tally, overwrite: bool = False
) -> list[LabelledImage]:
    """Labels the views that the images match, and returns the images that match none."""
    matcher = _Matcher(dataset.pairs())
    offers: dict[StoredView, list[list[Outline]]] = defaultdict(list)
    unmatched = []
    for image in console.track(labelled, "Matching labels"):
        try:
            matches = matcher.match(image)
        except ToolkitError as error:
            tally.refuse(image.name, error)
            continue
        if not matches:
            unmatched.append(image)
        for target, outlines in matches.items():
            offers[target].append(outlines)
    for (pair, view), offered in offers.items():
        where, outlines = f"{pair.name} {view}", offered[0]
        if not all(same_outlines(outlines, other) for other in offered[1:]):
            tally.refuse(where, "the export labels it several times, differently. Keep one.")
        elif (
            not outlines and pair.outlines(view, drafts=True) != [] and _partner_has_wood(pair, view, offers)
        ):
            tally.counts["views not drawn yet"] += 1
            tally.notes.append(f"{where}: has no outline though the other view has, so it is left as it was")
        else:
            offer_outlines(dataset, pair, view, outlines, tally, overwrite)
            if not outlines:
                tally.notes.append(f"{where}: has no outline in the export, which says that it shows no wood")
    return unmatched


def _partner_has_wood(pair: StoredPair, view: View, offers: Mapping[StoredView, list[list[Outline]]]) -> bool:
    """Most formats list an image that nobody has opened just as one without wood."""
    others = (other for other in pair.views if other != view)
    return any(any(offers.get((pair, other), [pair.outlines(other, drafts=True)])) for other in others)


def offer_outlines(
    dataset: Dataset, pair: StoredPair, view: View, outlines: Sequence[Outline], tally: Tally, overwrite: bool
) -> None:
    """Stores outlines unless that would replace a person's other ones unasked."""
    with dataset.locked():
        stored = pair.outlines(view, drafts=True)
        if same_outlines(stored, outlines):
            tally.counts["views unchanged"] += 1
        elif overwrite or is_replaceable(stored):
            dataset.set_outlines(pair, view, outlines)
            tally.counts["views labelled"] += 1
        else:
            why = "it has other outlines already. `bt annotate import --overwrite` replaces them."
            tally.refuse(f"{pair.name} {view}", why)


def split_frame_outlines(outlines: Sequence[Outline], view_width: int) -> dict[View, list[Outline]]:
    """A side-by-side frame's outlines by view. A bare right half is taken as not drawn yet."""
    halves: dict[View, list[Outline]] = {"left": []}
    for outline in outlines:
        if outline.bounds_px[0] + outline.bounds_px[2] < 2 * view_width:
            halves["left"].append(outline)
        else:
            halves.setdefault("right", []).append(outline.mapped(lambda ring: ring - (view_width, 0)))
    return halves if halves["left"] or not outlines else {"right": halves["right"]}


class _Matcher:
    """Matches by pixels where the labelled image is at hand, and else by name."""

    def __init__(self, pairs: Sequence[StoredPair]) -> None:
        self._by_name = ViewIndex(pairs)
        self._by_digest: dict[str, list[StoredView]] = defaultdict(list)
        for pair in pairs:
            for view, digest in pair.record.digests.items():
                self._by_digest[digest].append((pair, view))

    def match(self, image: LabelledImage) -> dict[StoredView, list[Outline]]:
        if not self._by_digest:
            return {}
        found = self._by_name.find(image.name)
        with image_file(image) as path:
            pixels = None if path is None else read_image(path)
        if pixels is not None:
            if exact := self._by_digest.get(pixel_digest(pixels)):
                return dict.fromkeys(exact, image.outlines)
            found = [target for target in found if _shows(target, pixels)]
        if not found:
            return {}
        pair = found[0][0]
        width, height = pair.size_wh
        if image.size_wh == (2 * width, height) and all(other is pair for other, _ in found):
            return {(pair, view): o for view, o in split_frame_outlines(image.outlines, width).items()}
        if len(found) > 1:
            raise ToolkitError("several stored images have this name. Give the labelled ones with --images.")
        scale = np.divide(pair.size_wh, image.size_wh)
        if abs(scale[0] / scale[1] - 1) > 0.01:
            raise ToolkitError(
                "it was labelled at {}x{}, but the stored image is {}x{}. Label that one.".format(
                    *image.size_wh, width, height
                )
            )
        return {found[0]: [outline.mapped(lambda ring: ring * scale) for outline in image.outlines]}


def _shows(target: StoredView, pixels: Array) -> bool:
    """Whether an image is a recompressed or resized copy of a stored view, or its side-by-side frame."""
    pair, view = target
    if pixels.shape[1::-1] == (2 * pair.size_wh[0], pair.size_wh[1]):
        return pixel_digest(split_frame(pixels)[0]) == pair.record.digests["left"]
    return is_copy(pair.image(view), pixels)
