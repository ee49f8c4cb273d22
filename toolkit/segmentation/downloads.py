"""The makers' COCO weights: downloaded once, and only when they are asked for."""

import os
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from toolkit.base import files
from toolkit.base.console import note, track
from toolkit.base.errors import ToolkitError
from toolkit.base.folders import cache_folder

_CHUNK_BYTES = 2**20
_TIMEOUT_S = 30


def fetch_weights(url: str) -> Path:
    """The cached copy of `url`. $BT_WEIGHTS_MIRROR names a web folder to take the file from instead."""
    name = Path(urlsplit(url).path).name
    path = cache_folder() / "weights" / name
    if path.is_file():
        return path
    if mirror := os.environ.get("BT_WEIGHTS_MIRROR"):
        url = f"{mirror.rstrip('/')}/{name}"
    note(f"Downloading {url}")
    try:
        with urlopen(url, timeout=_TIMEOUT_S) as response:
            expected = int(response.headers.get("Content-Length", 0))
            chunks = iter(lambda: response.read(_CHUNK_BYTES), b"")
            content = b"".join(track(chunks, f"{name}, MB", -(-expected // _CHUNK_BYTES)))
        if len(content) < expected:
            raise OSError(f"only {len(content)} of {expected} bytes came")
        if not content.startswith((b"PK", b"\x80")):  # a PyTorch archive or a pickle
            raise OSError("what came is no weights file")
    except (OSError, HTTPException, ValueError) as error:
        raise ToolkitError(
            f"Could not download the COCO weights {url} ({error}). Check the connection, "
            f"or fetch the file elsewhere and put it at {path}, or train with --from-scratch."
        ) from error
    files.write_bytes(path, content)
    return path
