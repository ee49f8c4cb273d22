"""Optional parts of the install, and the commands that add them."""

import shlex
import sys
from importlib import metadata
from importlib.util import find_spec

from toolkit.base.errors import ToolkitError

DISTRIBUTION = "branch-toolkit"
OPENCV = "opencv-contrib-python-headless"


def pip(*arguments: str) -> str:
    """A command line for this interpreter's pip."""
    return shlex.join([sys.executable, "-m", "pip", *arguments])


def requirements(extra: str = "") -> list[str]:
    """What `extra` adds to the core install, or the core's own needs."""
    from packaging.requirements import Requirement

    listed = [Requirement(line) for line in metadata.requires(DISTRIBUTION) or []]
    return [
        f"{need.name}{need.specifier}"
        for need in listed
        if (need.marker.evaluate({"extra": extra}) if need.marker else not extra)
    ]


def require(module: str, extra: str) -> None:
    """Stops with the install command unless `module`, which `extra` brings, is there."""
    if find_spec(module) is None:
        raise ToolkitError(
            f"This needs {module}, from the '{extra}' extra. Run `make setup` in a checkout, or: "
            f"{pip('install', *requirements(extra))} && bt doctor"
        )
