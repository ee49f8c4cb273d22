"""The entry point: mounts the commands, and turns errors into messages."""

import atexit
import gc
import os
import sys
from importlib import import_module

import typer

from toolkit.base.console import note
from toolkit.base.errors import ToolkitError

COMMANDS = (
    "locate",
    "stream",
    "disparity",
    "wood",
    "capture",
    "dataset",
    "annotate",
    "convert",
    "train",
    "evaluate",
    "calibrate",
    "models",
    "export",
    "bench",
    "doctor",
)

app = typer.Typer(
    help="Find thin branches with one stereo camera, and tell a cutter where each is.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in COMMANDS:
    app.add_typer(import_module(f"toolkit.cli.{_name}").app)


def run(arguments: list[str] | None = None) -> None:
    """Runs one command and exits: 1 for bad input, 2 for bad usage."""
    # Our matrices are small: BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python would end by searching numba's or PyTorch's objects for garbage, which takes 0.3 s or more.
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="bt")
    except (ToolkitError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        note("Error: out of memory. Close other programs, or use smaller images.")
        sys.exit(1)
