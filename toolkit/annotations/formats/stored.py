"""The outlines of one view as a data set stores them, in VIEW.outlines.json."""

from pathlib import Path
from typing import Any

from toolkit.annotations.outline import Outline
from toolkit.annotations.reading import Reading


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and set(content) == {"outlines"}


def is_replaced(path: Path) -> bool:
    """Whether a file is an earlier version, which the data set keeps as history/NUMBER.NAME."""
    return path.parent.name == "history" and path.name.partition(".")[0].isdecimal()


def read(content: dict[str, Any], source: Path, reading: Reading) -> None:
    view = source.stem.removesuffix(".outlines").rpartition(".")[2]
    sheet = reading.sheet(source, view, folder=source.parent.parent if is_replaced(source) else None)
    sheet.name = sheet.path.name if sheet.path else view
    for number, outline in enumerate(content["outlines"], 1):
        sheet.region = f"outline {number}"
        sheet.add(Outline.from_json(outline))
    sheet.region = ""
