"""What every format's reader works with: a sheet for each image, and a place for notes."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolkit.annotations.classes import NO_CLASS
from toolkit.annotations.finder import ImageFinder
from toolkit.annotations.headers import quick_size_wh
from toolkit.annotations.labelset import LabelledImage
from toolkit.annotations.outline import Outline
from toolkit.base.defaults import MAX_IMAGE_PIXELS, MAX_OUTLINES, MAX_OUTLINES_AN_IMAGE
from toolkit.base.errors import ToolkitError

IMAGE_NOT_FOUND = "image not found; --images DIR says where to look"


@dataclass(eq=False)
class Sheet:
    """One image's regions as its label file gives them. `regions` says what the file calls each outline."""

    source: str
    name: str
    size_wh: tuple[int, int]
    notes: list[str]
    path: Path | None = None
    file_size_wh: tuple[int, int] | None = None
    split: str | None = None
    embedded: bytes | None = None
    outlines: list[Outline] = field(default_factory=list)
    regions: list[str] = field(default_factory=list)
    rectangles: set[Outline] = field(default_factory=set)
    groups: dict[object, int] = field(default_factory=dict)
    partial: bool = False
    shapes: int = 0
    region: str = ""  # the one being read

    def image(self) -> LabelledImage:
        return LabelledImage(
            self.name, self.size_wh, self.outlines, self.path, self.split, self.embedded, self.partial
        )

    def where(self, region: str | None = None) -> str:
        return ", ".join(filter(None, (self.source, self.name, self.region if region is None else region)))

    def note(self, what: str, region: str | None = None) -> None:
        self.notes.append(f"{self.where(region)}: {what}")

    def add(self, outline: Outline, rectangle: bool = False, group: object = None) -> None:
        """Shapes of one class and `group` are pieces of one object."""
        self.shapes += 1
        if self.shapes > MAX_OUTLINES_AN_IMAGE:
            raise LimitError(
                f"{self.where('')} is over the limit of {MAX_OUTLINES_AN_IMAGE:,} outlines an image: "
                "leave out specks and a model's weak guesses."
            )
        if group is not None:
            index = self.groups.setdefault((outline.label, group), len(self.outlines))
            if index < len(self.outlines):
                self.outlines[index] = _united(self.outlines[index], outline, self.size_wh)
                return
        self.outlines.append(outline)
        self.regions.append(self.region)
        if rectangle:
            self.rectangles.add(outline)

    def skip(self, kind: str, region: str | None = None) -> None:
        self.partial = True
        self.note(f"{kind} left out, since it is no outline", region)


@dataclass(eq=False)
class Reading:
    """One pass over an export. Without a `finder`, no image file is looked for."""

    finder: ImageFinder | None = None
    size_wh: tuple[int, int] | None = None
    mask_values: str | None = None  # "classes" or "instances"
    sheets: list[Sheet] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    shapes: int = 0  # on all sheets but the last

    def sheet(
        self,
        source: Path,
        name: str,
        stated_wh: tuple[Any, Any] = (None, None),
        folder: Path | None = None,
        subset: str | None = None,
        embedded: bytes | None = None,
    ) -> Sheet:
        """Starts an image, whose size is the stated one, else its file's, else the user's."""
        if "\0" in name:
            raise ValueError("an image's name holds a NUL character")
        self.shapes += self.sheets[-1].shapes if self.sheets else 0
        check_outline_count(self.shapes, source)
        sheet = Sheet(str(source), name.replace("\\", "/"), (0, 0), self.notes)
        self.sheets.append(sheet)
        found = self.finder.find(name, folder or source.parent, subset) if self.finder else []
        if len(found) > 1:
            sheet.note("several image files have this name, so none is linked; narrow --images")
        elif found:
            try:
                sheet.file_size_wh = quick_size_wh(found[0])
                sheet.path = Path(found[0])
            except ToolkitError:
                sheet.note("its image file cannot be read, so it is not linked")
        elif embedded:
            sheet.embedded = embedded
        elif self.finder:
            sheet.note(IMAGE_NOT_FOUND)
        size_wh = stated_wh if all(stated_wh) else sheet.file_size_wh or self.size_wh
        if size_wh is None:
            cause = (
                "several files have that name"
                if len(found) > 1
                else "no readable image of that name was found"
            )
            raise MissingSizeError(
                f"{source} does not state the size of {name}, and {cause}: "
                "give the images with --images DIR, or their size with --size WIDTHxHEIGHT."
            )
        sheet.size_wh = checked_size_wh(*size_wh)
        return sheet

    @contextmanager
    def parsing(self, source: Path, format_name: str) -> Iterator[None]:
        """Turns whatever a malformed file raises into an error that names the image and region."""
        before = len(self.sheets)
        try:
            yield
        except (MissingSizeError, LimitError):
            raise
        except (
            ToolkitError,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ) as error:
            open_sheets = [sheet for sheet in self.sheets[before:] if sheet.region]
            if isinstance(error, ToolkitError) and not open_sheets:
                raise
            where = open_sheets[-1].where() if open_sheets else source
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ToolkitError(
                f"{where} is not valid {format_name} ({cause}): mend it or export it again."
            ) from error


class MissingSizeError(ToolkitError):
    """Neither the labels, the images nor the user give an image's size."""


class LimitError(ToolkitError):
    """Labels that are valid, but too many."""


def check_outline_count(count: int, source: Path) -> None:
    if count > MAX_OUTLINES:
        raise LimitError(f"{source} takes the export over the limit of {MAX_OUTLINES:,} outlines: split it.")


def checked_size_wh(width: Any, height: Any) -> tuple[int, int]:
    size_wh = round(float(width)), round(float(height))
    if min(size_wh) < 1 or size_wh[0] * size_wh[1] > MAX_IMAGE_PIXELS:
        raise ValueError(f"a size of {width}x{height} is not between 1 and {MAX_IMAGE_PIXELS:,} pixels")
    return size_wh


def class_name(value: Any) -> str:
    """A file's class name on one line, or NO_CLASS."""
    words = unicodedata.normalize("NFC", "" if value is None else str(value)).split()
    return "".join(c for c in " ".join(words) if unicodedata.category(c) != "Cc") or NO_CLASS


def _united(first: Outline, second: Outline, size_wh: tuple[int, int]) -> Outline:
    if first.holes or second.holes:
        return Outline.from_mask(first.mask(size_wh) | second.mask(size_wh), label=first.label)
    return replace(first, rings=first.rings + second.rings)
