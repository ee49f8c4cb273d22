"""The folder that a conversion writes: its image links and summary, and when it may be replaced."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolkit.annotations.labelset import LabelledImage, LabelSet, summarise
from toolkit.annotations.names import parts_of, stem_of, unique_file_names
from toolkit.base.errors import ToolkitError
from toolkit.base.files import is_vacant, new_folder, read_json, to_json

SUMMARY = "summary.log"
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_LISTING = ".bt-convert"


def check_replaceable(folder: Path, source: Path | None = None) -> None:
    """Passes a folder that is absent, empty, or an earlier conversion that nobody has changed or needs."""
    if is_vacant(folder):
        return
    listing = folder / _LISTING
    if source is not None and source.resolve().is_relative_to(folder.resolve()):
        cause = "holds the labels to convert"
    elif not listing.is_file():
        cause = "exists and is not an earlier conversion"
    else:
        cause = _own_work(folder, read_json(listing), listing.stat().st_mtime_ns)
    if cause:
        raise ToolkitError(f"{folder} {cause}: choose another --out, or remove it first.")


def _own_work(folder: Path, written: dict[str, list[str]], written_ns: int) -> str:
    """Names a file that would be lost with the folder."""
    known, extracted = {*written["files"], _LISTING}, set(written["extracted"])
    for name in _files(folder):
        status = (folder / name).lstat()
        if name.endswith(".cache"):  # Ultralytics' index
            continue
        if name not in known or status.st_mtime_ns > written_ns:
            return f"has changed since it was written ({name})"
        linked = name.startswith("images") and Path(name).name not in extracted
        if linked and status.st_nlink == 1 and not (folder / name).is_symlink():
            return f"may hold the only copy of {name}"
    return ""


def _files(folder: Path) -> list[str]:
    start = len(str(folder)) + 1
    return [f"{parent}/{name}"[start:] for parent, _, names in os.walk(folder) for name in names]


@contextmanager
def output_folder(folder: Path, labels: LabelSet) -> Iterator[tuple[Path, list[str]]]:
    """Yields a folder to fill and the images' file names. It appears whole at `folder`, with the notes."""
    names = file_names(labels)
    _note_new_names(labels, names)
    extracted = [name for image, name in zip(labels.images, names, strict=True) if image.embedded]
    folder = folder.resolve()
    check_replaceable(folder)
    with new_folder(folder, replace=True) as staging:
        yield staging, names
        if labels.notes:
            (staging / SUMMARY).write_text(
                "\n".join([*summarise(labels.notes, None), ""]), "utf-8", "replace"
            )
        (staging / _LISTING).write_bytes(to_json({"files": _files(staging), "extracted": extracted}))
        check_replaceable(folder)


def file_names(labels: LabelSet) -> list[str]:
    """A name for each image that no other shares, ending as its file does."""
    names = [
        stem_of(image.name) + image.path.suffix
        if image.path and not str(image.path).endswith(image.name)
        else image.name
        for image in labels.images
    ]
    return unique_file_names(names)


def _note_new_names(labels: LabelSet, names: list[str]) -> None:
    for image, name in zip(labels.images, names, strict=True):
        if name != image.name and stem_of(name) != stem_of(parts_of(image.name)[-1]):
            labels.notes.append(f"{image.name} as {name}: renamed, since another image has its name")


def write_new(path: str, content: bytes) -> None:
    """Writes one of very many small files, in half the system calls of `open`."""
    descriptor = os.open(path, _CREATE, 0o666)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def link_image(image: LabelledImage, link: str) -> None:
    """A hard link, which outlives a move of either folder; across disks a symbolic one; at last a copy."""
    if image.path is None:
        if image.embedded:
            write_new(link, image.embedded)
        return
    target = os.fspath(image.path)
    if os.path.islink(target):  # noqa: PTH114
        target = os.path.realpath(target)
    try:
        os.link(target, link)
    except OSError:
        try:
            os.symlink(target if image.path.is_absolute() else Path.cwd() / target, link)  # noqa: PTH211
        except OSError:
            shutil.copyfile(image.path, link)
