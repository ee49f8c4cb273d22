"""Our own JSON: the fields of StereoRig, and a format version."""

from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig

if TYPE_CHECKING:
    from pydantic import TypeAdapter

VERSION = 1


def rig_to_json(rig: StereoRig) -> dict[str, Any]:
    return {"rig_version": VERSION, **asdict(rig)}


def rig_from_json(content: Any) -> StereoRig:
    from pydantic import ValidationError

    if not isinstance(content, dict) or content.get("rig_version", VERSION) != VERSION:
        raise ToolkitError(f"It must be an object whose rig_version is the number {VERSION}.")
    try:
        return _adapter().validate_python({key: content[key] for key in content if key != "rig_version"})
    except ValidationError as error:
        fault = error.errors()[0]
        raise ToolkitError(f"Mend {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error


def parse(text: str, path: Path) -> StereoRig:
    try:
        return rig_from_json(orjson.loads(text))
    except orjson.JSONDecodeError as error:
        raise ToolkitError(f"It is not valid JSON ({error}): mend it or save it again.") from error


@cache
def _adapter() -> "TypeAdapter[StereoRig]":
    from pydantic import ConfigDict, TypeAdapter

    # A mistyped doffs_px must not fall back to 0. pydantic takes a config only for a wrapped dataclass.
    wrapped: Any = StereoRig | None
    return TypeAdapter(wrapped, config=ConfigDict(extra="forbid", allow_inf_nan=False))
