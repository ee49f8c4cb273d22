"""What `--stereo` names: `[NETWORK:]PATH[,option=value...]`."""

import json
import re
from dataclasses import dataclass, field
from os.path import exists, expanduser
from pathlib import Path
from typing import Any

from toolkit.stereo.networks.table import NETWORKS

_OPTION = re.compile(r"(.+),(?!name=|source=|self=)([a-z][\w-]*)=([^,/\\]+)", re.DOTALL)
_ALIASES = {"max_disparity": "max_disparity_px"}


@dataclass(frozen=True)
class Choice:
    """A file or folder, the network that it is said to hold, and options with underscores in their names."""

    path: Path
    name: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


def parse_choice(source: str | Path) -> Choice:
    """A path that exists is taken whole, whatever colons and commas it has."""
    text, name, options = str(source), None, {}
    before, _, after = text.partition(":")
    if after and before.lower() in NETWORKS and not exists(text):  # noqa: PTH110 (never raises)
        name, text = before.lower(), after
    text = expanduser(text)  # noqa: PTH111
    while not exists(text) and (match := _OPTION.fullmatch(text)):  # noqa: PTH110
        text, key = match[1], match[2].replace("-", "_")
        options[_ALIASES.get(key, key)] = _value(match[3])
    return Choice(Path(text), name, options)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
