"""Reading files with clear errors, and writing them whole or not at all."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from toolkit.base.console import printable
from toolkit.base.defaults import MAX_FILE_BYTES, MAX_SETTINGS_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES
from toolkit.base.errors import ToolkitError
from toolkit.base.staging import is_vacant as is_vacant
from toolkit.base.staging import new_file as new_file
from toolkit.base.staging import new_folder as new_folder

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")


def read_bytes(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) <= limit_bytes:
            with path.open("rb") as file:
                content = file.read() if path.is_file() else file.read(limit_bytes + 1)  # a pipe has no size
            size = len(content)
    except OSError as error:
        raise ToolkitError(f"{path} cannot be read ({error.strerror}): check the path.") from error
    if size > limit_bytes:
        raise ToolkitError(
            f"{path} is over the limit of {limit_bytes >> 20} MB for such a file: "
            "check that it is the right one, or split it."
        )
    return content


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> str:
    """The text of a file as editors and spreadsheets save it, without a byte-order mark."""
    from charset_normalizer import from_bytes

    encodings = ["ascii", "utf_8", "utf_16", "cp1252"]
    text = from_bytes(read_bytes(path, limit_bytes), cp_isolation=encodings, threshold=1.0).best()
    if text is None:
        raise ToolkitError(f"{path} is not text: check that it is the right file, and save it as UTF-8.")
    return str(text)


def read_json(path: Path) -> Any:
    try:
        return orjson.loads(read_text(path))
    except orjson.JSONDecodeError as error:
        raise ToolkitError(f"{path} is not valid JSON ({error}): mend it or export it again.") from error


def read_yaml(path: Path) -> Any:
    import yaml

    text = plain_spaces(read_text(path, MAX_SETTINGS_BYTES))
    try:
        check_yaml_size(text)
        return yaml.safe_load(text)
    # PyYAML lets Python's own errors out, as for the date 2027-13-01.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        raise ToolkitError(f"{path} is not valid YAML: mend it. {error}") from error


def plain_spaces(text: str) -> str:
    """YAML whose indents and colons have no tabs or the no-break spaces that web pages paste."""
    return re.sub(
        r"^[ \t\xa0]+|:\xa0", lambda gap: gap[0].replace("\xa0", " ").expandtabs(), text, flags=re.MULTILINE
    )


def check_yaml_size(text: str) -> None:
    """Raises YAMLError past the limits. Aliases count in full: ten lines of them can stand for gigabytes."""
    import yaml

    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_YAML_VALUES  # what holds itself has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += (
            sizes.get(event.anchor, 1)
            if isinstance(event, yaml.AliasEvent)
            else isinstance(event, yaml.NodeEvent)
        )
        if len(opened) > MAX_YAML_DEPTH:
            raise yaml.YAMLError(f"It is nested deeper than the limit of {MAX_YAML_DEPTH} levels.")
        if values > MAX_YAML_VALUES:
            raise yaml.YAMLError(f"With its aliases, it is over the limit of {MAX_YAML_VALUES:,} values.")


def read_model(path: Path, model: type[Model]) -> Model:
    """A JSON or YAML file, checked against a pydantic model."""
    content = read_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else read_json(path)
    if content is None:
        raise ToolkitError(f"{path} is empty: check that it is the right file, and that it was saved.")
    return validate(content, model, str(path))


def validate(content: Any, model: type[Model], source: str) -> Model:
    """`content` as a pydantic model; an error names `source` and each wrong field."""
    from pydantic import ValidationError

    try:
        return model.model_validate(content)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, e['loc'])) or 'content'}: {e['msg']}" for e in error.errors()[:5]]
        raise ToolkitError(f"{source} needs mending. {'; '.join(faults)}.") from error


def parse_number(text: str) -> float:
    """A finite number with a decimal point or comma; ValueError for anything else."""
    value = float(text.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if not math.isfinite(value):
        raise ValueError(f"{text!r} is not a finite number")
    return value


def write_bytes(path: Path, content: bytes) -> None:
    with new_file(path) as staging:
        staging.write_bytes(content)


def to_json(content: Any, indent: bool = False) -> bytes:
    """JSON of plain data, dataclasses, paths and NumPy values. NaN becomes null."""
    options = orjson.OPT_SERIALIZE_NUMPY | (orjson.OPT_INDENT_2 if indent else 0)

    def plain(value: Any) -> Any:
        return printable(str(value)) if isinstance(value, Path) else value.tolist()

    try:
        return orjson.dumps(content, plain, options)
    except orjson.JSONEncodeError:
        return orjson.dumps(_in_unicode(content), plain, options)


def _in_unicode(content: Any) -> Any:
    """`content` with printable text: JSON cannot hold a file name that is not UTF-8."""
    if is_dataclass(content):
        content = {field.name: getattr(content, field.name) for field in fields(content)}
    if isinstance(content, dict):
        return {_in_unicode(key): _in_unicode(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return list(map(_in_unicode, content))
    return printable(content) if isinstance(content, str) else content


def write_json(path: Path, content: Any, indent: bool = True) -> None:
    write_bytes(path, to_json(content, indent) + b"\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table in which no spreadsheet takes text for a formula. None and NaN are empty cells."""

    def cell(value: object) -> object:
        if isinstance(value, str | Path) and str(value).startswith(("=", "+", "-", "@", "\t", "\r")):
            return f"'{value}"
        return None if value != value else value

    text = io.StringIO()
    csv.writer(text).writerows([cell(value) for value in row] for row in (header, *rows))
    write_bytes(path, text.getvalue().encode("utf-8-sig", "replace"))
