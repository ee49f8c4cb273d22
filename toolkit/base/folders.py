"""The user's own folders, for what belongs to no project."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """For what can be downloaded or made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "branch-toolkit"


def data_folder() -> Path:
    """For what must outlast a cleared cache."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "branch-toolkit"
