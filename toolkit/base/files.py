"""Reading files with clear errors, and writing them whole or not at all."""

import csv
import io
import math
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from toolkit.base.console import printable
from toolkit.base.defaults import MAX_FILE_BYTES, MAX_SETTINGS_BYTES
from toolkit.base.errors import ToolkitError

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")


def read_bytes(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit_bytes:
            raise ToolkitError(
                f"{path} is over the limit of {limit_bytes >> 20} MB for such a file: "
                "check that it is the right one, or split it."
            )
        return path.read_bytes()
    except OSError as error:
        raise ToolkitError(f"{path} cannot be read ({error.strerror}): check the path.") from error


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

    try:
        return yaml.safe_load(read_text(path, MAX_SETTINGS_BYTES))
    except (yaml.YAMLError, RecursionError) as error:
        raise ToolkitError(f"{path} is not valid YAML: mend it. {error}") from error


def read_model(path: Path, model: type[Model]) -> Model:
    """A JSON or YAML file, checked against a pydantic model."""
    content = read_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else read_json(path)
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


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """A hidden neighbour of `path` that takes its place once the block has ended well."""
    staging = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield staging
            staging.replace(path)
        finally:
            if staging.is_dir():
                shutil.rmtree(staging)
            else:
                staging.unlink(missing_ok=True)
    except OSError as error:
        raise ToolkitError(
            f"{path} cannot be written ({error.strerror}): free some space or choose another place."
        ) from error


def write_bytes(path: Path, content: bytes) -> None:
    with _staged(path) as staging, staging.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which appears at `path` whole. `path` must be absent or empty."""
    with _staged(path) as staging:
        staging.mkdir()
        yield staging


def to_json(content: Any, indent: bool = False) -> bytes:
    """JSON of plain data, dataclasses, paths and NumPy values. NaN becomes null."""
    options = orjson.OPT_SERIALIZE_NUMPY | (orjson.OPT_INDENT_2 if indent else 0)
    return orjson.dumps(content, lambda x: printable(str(x)) if isinstance(x, Path) else x.tolist(), options)


def write_json(path: Path, content: Any, indent: bool = True) -> None:
    write_bytes(path, to_json(content, indent) + b"\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table in which no spreadsheet takes text for a formula. None and NaN are empty cells."""

    def cell(value: object) -> object:
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            return "'" + value
        return None if value != value else value

    text = io.StringIO()
    csv.writer(text).writerows([cell(value) for value in row] for row in (header, *rows))
    write_bytes(path, text.getvalue().encode("utf-8-sig"))
