"""The folder that a conversion writes: its image links and summary, and when it may be replaced."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolkit.annotations.labelset import LabelSet, summarise
from toolkit.annotations.names import parts_of, stem_of, unique_file_names
from toolkit.base.errors import ToolkitError
from toolkit.base.files import new_folder

SUMMARY = "summary.log"


def check_free(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ToolkitError(f"{folder} exists and is not empty: choose another --out, or remove it first.")


@contextmanager
def output_folder(folder: Path, labels: LabelSet) -> Iterator[Path]:
    """Yields a folder to fill, which appears whole, with the set's notes in it."""
    check_free(folder)
    with new_folder(folder.resolve()) as staging:
        yield staging
        if labels.notes:
            (staging / SUMMARY).write_text("\n".join([*summarise(labels.notes, None), ""]), "utf-8")


def file_names(labels: LabelSet) -> list[str]:
    """A name for each image that no other shares, ending as its file does."""
    names = [
        stem_of(image.name) + image.path.suffix
        if image.path and not str(image.path).endswith(image.name)
        else image.name
        for image in labels.images
    ]
    return unique_file_names(names)


def note_new_names(labels: LabelSet, names: list[str]) -> None:
    for image, name in zip(labels.images, names, strict=True):
        if name != image.name and stem_of(name) != stem_of(parts_of(image.name)[-1]):
            labels.notes.append(f"{image.name} as {name}: renamed, since another image has its name")


def link_image(image: Path, link: str) -> None:
    """A hard link, which outlives a move of either folder; across disks a symbolic one; at last a copy."""
    try:
        os.link(image.resolve() if os.path.islink(image) else image, link)  # noqa: PTH114
    except OSError:
        try:
            Path(link).symlink_to(image.resolve())
        except OSError:
            shutil.copyfile(image, link)
