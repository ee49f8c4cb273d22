"""Finding detectron2's own Python, and running our workers in it."""

import json
import os
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

import toolkit
from toolkit.base.errors import ToolkitError
from toolkit.segmentation.children import describe_exit
from toolkit.segmentation.mask_rcnn.messages import MARK

PYTHON_VARIABLE = "BT_DETECTRON2_PYTHON"
_LOG_TAIL_BYTES = 2000


def find_python() -> Path | None:
    """The interpreter that has detectron2, or None."""
    python = Path(os.environ.get(PYTHON_VARIABLE) or Path(sys.prefix) / "detectron2" / "bin" / "python")
    return python if python.is_file() else None


def require_python() -> Path:
    """The interpreter that has detectron2, or an error that says how to get one."""
    if python := find_python():
        return python
    if given := os.environ.get(PYTHON_VARIABLE):
        raise ToolkitError(f"${PYTHON_VARIABLE} is {given}, which does not exist: mend it or unset it.")
    raise ToolkitError(
        "Mask R-CNN needs detectron2. Run `make detectron2` in a checkout, or: micromamba create -y "
        f"-p {Path(sys.prefix) / 'detectron2'} --override-channels -c conda-forge "
        "python=3.12 detectron2=0.6 'setuptools<82'"
    )


class Worker:
    """One of our modules, running under detectron2's Python. It ends with this object."""

    def __init__(self, module: str, request: dict[str, Any]) -> None:
        python = require_python()
        scratch = tempfile.TemporaryDirectory(prefix="bt-detectron2-")
        # Our package alone: the folder around it may hold libraries built for another Python.
        (Path(scratch.name) / "toolkit").symlink_to(Path(toolkit.__file__).parent)
        self._log = Path(scratch.name) / "stderr.txt"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [python, "-P", "-s", "-B", "-m", module, json.dumps(request)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"PYTHONPATH": scratch.name},
            )
        self.close = weakref.finalize(self, _stop, self._process, scratch)

    def send(self, header: dict[str, Any], payload: bytes) -> None:
        """One line of JSON and the bytes that it describes."""
        assert self._process.stdin is not None
        try:
            self._process.stdin.write(json.dumps(header).encode() + b"\n" + payload)
            self._process.stdin.flush()
        except BrokenPipeError:
            raise self._death() from None

    def receive(self) -> dict[str, Any]:
        """The worker's next message. One that reports an error is raised."""
        assert self._process.stdout is not None
        for line in self._process.stdout:
            if line.startswith(MARK.encode()):
                message = json.loads(line[len(MARK) :])
                if "error" in message:
                    raise ToolkitError(message["error"])
                return message
        raise self._death()

    def _death(self) -> ToolkitError:
        cause = describe_exit(self._process.wait())
        tail = self._log.read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace")
        return ToolkitError(f"detectron2 {cause}\n{tail}".strip())


def _stop(process: subprocess.Popen[bytes], scratch: tempfile.TemporaryDirectory[str]) -> None:
    process.kill()
    process.communicate()
    scratch.cleanup()
