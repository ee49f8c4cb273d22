"""Reading labels in any format, which is recognised from the content."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolkit.annotations import tidy
from toolkit.annotations.classes import ClassMap, for_locating, mask_meaning
from toolkit.annotations.finder import ImageFinder
from toolkit.annotations.formats import coco, cvat, label_studio, labelme, masks, stored, via, yolo
from toolkit.annotations.labelset import LabelSet, summarise
from toolkit.annotations.names import NameIndex, files_under, opposite_views, parts_of, stem_of
from toolkit.annotations.outline import Outline
from toolkit.annotations.reading import IMAGE_NOT_FOUND, Reading, Sheet
from toolkit.base.console import note, track
from toolkit.base.errors import ToolkitError
from toolkit.base.images import image_size_wh

DOCUMENT_FORMATS = {
    "CVAT": cvat,
    "LabelMe": labelme,
    "COCO": coco,
    "VIA": via,
    "Label Studio": label_studio,
    "stored outlines": stored,
}
_LOADERS = {".json": coco.load, ".xml": cvat.load, ".csv": via.load_csv}
_KNOWN = "Label Studio, LabelMe, CVAT, VIA, COCO, YOLO or PNG masks"


def read_labels(
    path: Path,
    *,
    images: Path | None = None,
    size_wh: tuple[int, int] | None = None,
    mask_values: str | None = None,
) -> LabelSet:
    """An export's outlines, cut to their images and with class names as given; see `classes` to map them.

    `path` is a file or folder. `images` is the folder to look for images in, and `size_wh` the size of
    those that are neither found nor have a stated size.
    """
    reading = Reading(ImageFinder(images), size_wh, mask_values)
    with collector_paused():
        _read(path, reading)
        sheets = reading.sheets
        tidy.drop_boxes(sheets)
        tidy.unlink_shared_images(sheets)
        tidy.note_missing_classes(sheets)
        for sheet in sheets:
            tidy.fit_to_image(sheet)
        tidy.mend_outlines(sheets)
    if any(sheet.partial for sheet in sheets) and not any(sheet.outlines for sheet in sheets):
        raise _unusable(f"{path} has regions, but no outline: export polygons or masks.", reading)
    return LabelSet([sheet.image() for sheet in sheets], reading.notes, reading.classes)


def read_outlines(
    path: Path, image_path: Path | None, size_wh: tuple[int, int], class_map: ClassMap | None = None
) -> list[Outline]:
    """One image's branches and trunks in the file's order, empty and off-image ones included.

    What is left out or assumed is printed on standard error.
    """
    named_alike = image_path is not None and image_path.is_file() and image_path.stem == path.stem
    whole_wh = image_size_wh(image_path) if image_path and named_alike else size_wh  # may be side by side
    reading = Reading(size_wh=whole_wh, mask_values=mask_meaning(class_map))
    _read(path, reading)
    tidy.drop_boxes(reading.sheets)
    tidy.note_missing_classes(reading.sheets)
    sheet = _sheet_of(image_path, reading.sheets, path)
    if image_path is not None and image_path.is_file():
        sheet.path, sheet.file_size_wh = image_path, size_wh
        tidy.turn_upright(sheet)
    if sheet.size_wh == (2 * size_wh[0], size_wh[1]):
        sheet.outlines = [outline for outline in sheet.outlines if outline.bounds_px[0] < size_wh[0]]
        sheet.note("drawn on a side-by-side frame, so only the left half's outlines are used")
    elif sheet.size_wh != size_wh:
        raise ToolkitError(
            "{} was drawn on an image of {}x{}, but this one is {}x{}: give the labels of this image.".format(
                path, *sheet.size_wh, *size_wh
            )
        )
    images = [each.image() for each in reading.sheets]
    file_name = parts_of(sheet.name)[-1]
    notes = [text for text in reading.notes if file_name in text or text.startswith(f"{path}: ")]
    labels = for_locating(LabelSet(images, notes, reading.classes), class_map, str(path))
    for line in summarise(labels.notes):
        note(line)
    return labels.images[reading.sheets.index(sheet)].outlines


@contextmanager
def collector_paused() -> Iterator[None]:
    """Millions of new lists hold no cycles, and looking for some takes longer than parsing them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _sheet_of(image: Path | None, sheets: list[Sheet], source: Path) -> Sheet:
    found = NameIndex((sheet.name, sheet) for sheet in sheets).find(str(image.absolute())) if image else []
    if len(found) > 1 and image:
        found = [
            sheet for sheet in found if Path(sheet.source).absolute().parent == image.absolute().parent
        ] or found
    if len(found) == 1:
        return found[0]
    if len(sheets) == 1 and not (image and opposite_views(str(image), sheets[0].name)):
        if image and stem_of(parts_of(sheets[0].name)[-1]) != source.stem:
            sheets[0].note(f"the file's only image, so its outlines are used for {image.name}")
        return sheets[0]
    listed = ", ".join(sheet.name for sheet in (found or sheets)[:5])
    raise ToolkitError(
        f"{source} has {len(found) or 'no'} entries for {image.name if image else 'this image'} "
        f"(it has {listed}{', ...' * (len(found or sheets) > 5)}): give this image's labels alone."
    )


def _read(path: Path, reading: Reading) -> None:
    suffix = path.suffix.lower()
    if path.is_dir():
        _read_folder(path, reading)
    elif not path.exists():
        raise ToolkitError(f"{path} does not exist: check the path.")
    elif suffix in (".txt", ".yaml", ".yml"):
        with reading.parsing(path, "YOLO"):
            yolo.read(path, reading)
    elif suffix in (".png", ".bmp", ".tif", ".tiff"):
        with reading.parsing(path, "as a mask"):
            masks.read([path], reading)
    elif suffix == ".zip":
        raise ToolkitError(f"{path} is an archive: unpack it, and give the folder.")
    elif suffix not in _LOADERS or not _read_document(path, reading):
        raise ToolkitError(f"{path} holds no labels that are understood: export them as {_KNOWN}.")
    if not reading.sheets:
        raise _unusable(f"{path} has no labelled image: check that it is the right export.", reading)


def _unusable(message: str, reading: Reading) -> ToolkitError:
    causes = summarise(text for text in reading.notes if not text.endswith(IMAGE_NOT_FOUND))
    return ToolkitError("\n".join([message, *causes]))


def _read_document(path: Path, reading: Reading) -> str | None:
    """Reads a JSON, XML or CSV file and returns its format, or None where it holds no labels."""
    content: Any = _LOADERS[path.suffix.lower()](path)
    for name, module in DOCUMENT_FORMATS.items():
        with reading.parsing(path, name):
            if module.recognises(content):
                module.read(content, path, reading)
                return name
    return None


def _read_folder(folder: Path, reading: Reading) -> None:
    if not (yolo.settings_in(folder) and next(files_under(folder, (".txt",)), None)):
        formats: dict[str, Path] = {}
        found = map(Path, files_under(folder, tuple(_LOADERS)))
        for path in track([path for path in found if not stored.is_replaced(path)], "Reading label files"):
            before = len(reading.sheets)
            if name := _read_document(path, reading):
                formats.setdefault(name, path)
                for sheet in reading.sheets[before:]:
                    if "/" not in sheet.name:
                        sheet.name = (path.parent.relative_to(folder) / sheet.name).as_posix()
            else:
                reading.notes.append(f"{path}: passed over, since it holds no labels")
        if len(formats) > 1:
            listed = " and ".join(f"{name} ({path})" for name, path in formats.items())
            raise ToolkitError(f"{folder} holds labels in several formats, {listed}: give one of them.")
        if formats:
            return
        if not yolo.label_files(folder):
            if not (paths := masks.mask_files(folder)):
                raise ToolkitError(f"{folder} holds no labels: give a file or folder of {_KNOWN}.")
            with reading.parsing(folder, "as a mask"):
                masks.read(paths, reading)
            return
    with reading.parsing(folder, "YOLO"):
        yolo.read(folder, reading)
