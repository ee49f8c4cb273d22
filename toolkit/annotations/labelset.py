"""Images with their outlines: what every label format is read into and written from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolkit.annotations.outline import BRANCH, CLASSES, TRUNK, Outline
from toolkit.base.errors import ToolkitError

SPLITS = ("train", "val", "test")


@dataclass(eq=False)
class LabelledImage:
    """`name` is as the source gives it, with forward slashes; `path` is None where the image is missing.

    No outlines means an image without branches. `size_wh` is the size after EXIF rotation.
    """

    name: str
    size_wh: tuple[int, int]
    outlines: list[Outline]
    path: Path | None = None
    split: str | None = None
    embedded: bytes | None = None  # the image file, where only the label file holds it
    partial: bool = False  # whether a region was left out, such as a box


@dataclass(eq=False)
class LabelSet:
    """`notes` name all that was changed or left out, as "where: what". `classes` are those declared."""

    images: list[LabelledImage]
    notes: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)

    def class_names(self, fixed: Sequence[str] | None = None) -> list[str]:
        """The classes in id order: branch, trunk, then the others by name, whatever the source's order.

        A `fixed` order is used instead, once it is seen to hold every class in use.
        """
        names = {outline.label for image in self.images for outline in image.outlines}
        if fixed is not None:
            if not all(fixed) or len(set(fixed)) < len(fixed) or names - set(fixed):
                raise ToolkitError(
                    f"--classes must name each class once; in use are {', '.join(sorted(names))}."
                )
            return list(fixed)
        names.update(self.classes)
        if TRUNK in names:
            names.add(BRANCH)
        others = sorted(names - set(CLASSES), key=_name_order)
        return [name for name in CLASSES if name in names] + others


def _name_order(name: str) -> tuple[str, str]:
    return name.zfill(20) if name.isdecimal() else name.casefold(), name


def summarise(notes: Iterable[str], most: int | None = 5) -> list[str]:
    """Lines that group notes by what happened, with at most `most` places for each."""
    places: dict[str, list[str]] = {}
    for text in notes:
        where, _, what = text.rpartition(": ")
        places.setdefault(what, []).append(where)
    lines = []
    for what, wheres in places.items():
        if len(wheres) == 1:
            lines.append(f"{wheres[0]}: {what}" if wheres[0] else what)
            continue
        lines += [f"{what} ({len(wheres)} times):", *(f"  {where}" for where in wheres[:most])]
        if most is not None and len(wheres) > most:
            lines.append(f"  and {len(wheres) - most} more")
    return lines
