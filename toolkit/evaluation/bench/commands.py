"""Every command as a user runs it: a process of its own, start-up included."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolkit.base.errors import ToolkitError
from toolkit.evaluation.bench.harness import Comparison, Compiled, left_out
from toolkit.evaluation.bench.workloads import (
    CROWDS,
    FULL_SIZE_SETS,
    LABELS,
    NOTHING,
    PAIRS,
    SETS,
    TREES,
    Workload,
)

_BT = sys.executable, "-c", "from toolkit.cli.main import run; run()"
_PAIR = "left.png right.png --calib rig.json"
_TRAIN = "--dataset set --epochs 1 --out new"
_SLOW = tuple(replace(nothing, large=True) for nothing in NOTHING)

# The job, which starts with the command's name; the rest of its line; its inputs.
# It runs in the input's folder, where `new` is free and `copy` is a fresh copy of `bare`.
COMMANDS: tuple[tuple[str, str, tuple[Workload, ...]], ...] = (
    ("--help", "", NOTHING),
    ("doctor", "", NOTHING),
    ("models", "", NOTHING),
    ("locate", _PAIR, PAIRS + CROWDS),
    ("locate --masks outlines.json", _PAIR, PAIRS + CROWDS),
    ("locate --out new", _PAIR, PAIRS + CROWDS),
    ("stream", "film.avi --calib rig.json --json", PAIRS + CROWDS),
    ("disparity", f"{_PAIR} --out new/map.pfm", PAIRS),
    ("wood", "left.png depth.png --out new", PAIRS),
    ("capture", "--source film.avi --calib rig.json --count 1 --allow all --no-preview --dataset new", PAIRS),
    ("dataset simulate --count 2", "--calib rig.json --dataset new", PAIRS + SETS[:1]),
    ("dataset simulate --count 710", "--kind plain --calib rig.json --dataset new", SETS[1:]),
    ("dataset add", "bare/pairs --dataset new", SETS + FULL_SIZE_SETS),
    ("dataset reference", "tape.csv --dataset copy", SETS),
    ("dataset split", "--dataset copy", SETS),
    ("dataset check", "--dataset set", SETS + FULL_SIZE_SETS),
    ("dataset show", "--dataset set --out new", SETS + FULL_SIZE_SETS),
    ("annotate import", "coco --dataset copy", SETS),
    ("annotate propagate", "--dataset copy", SETS + FULL_SIZE_SETS),
    ("convert --to yolo", "coco --out new", LABELS),
    ("convert --to coco", "yolo --out new", LABELS),
    ("convert --to coco", "set --out new", SETS),
    ("calibrate", "--dataset set --out new/rig.json", SETS + FULL_SIZE_SETS),
    ("evaluate --split all", "--dataset set --out new", SETS + FULL_SIZE_SETS),
    ("evaluate seg", "--dataset set --seg ridge --out new", SETS),
    ("evaluate stereo --stereo sgbm --split all", "--dataset set --out new", SETS),
    ("evaluate flights --count 1 --frames 4 --resolution vga", "--out new", NOTHING),
    ("evaluate flights --count 1 --frames 40 --resolution 2k", "--out new", _SLOW),
    ("evaluate wood", "--dataset set --out new", TREES),
    ("train seg", f"--image-size 320 {_TRAIN}", SETS),
    ("train joint", f"--image-size 320 {_TRAIN}", SETS),
    (
        "train stereo --model mobilestereonet-2d",
        f"--from-scratch --max-disparity 32 --set crop_wh=[64,32] --set window_wh=[64,32] {_TRAIN}",
        SETS,
    ),
    ("train wood", f"--set window_px=64 {_TRAIN}", TREES),
    ("export ridge", "--dataset set --out new/ridge.onnx", SETS),
)
LEFT_OUT = {
    "annotate serve": "it runs until it is stopped",
    "annotate push": "it needs a Label Studio server, whose time it would be",
    "annotate pull": "it needs a Label Studio server, whose time it would be",
    "bench": "it is this command",
}


def comparisons() -> list[Comparison]:
    def case(job: str, line: str, workload: Workload, first: bool = False) -> Comparison:
        ours = {"bt": partial(_setup, line.split(), workload, first)}
        return Comparison(
            job, workload.name, ours, {}, workload.prepare, workload.large or first, command=True
        )

    return [
        *(case(job, f"{job} {rest}", workload) for job, rest, inputs in COMMANDS for workload in inputs),
        case("locate, first run ever", f"locate {_PAIR}", PAIRS[0], first=True),
        *(left_out(job, reason) for job, reason in LEFT_OUT.items()),
    ]


def _setup(arguments: list[str], workload: Workload, first: bool, scratch: Path) -> Callable[[], None]:
    """`first` starts from an empty cache of compiled code."""
    folder = workload.folder(scratch)
    for used in ("new", "copy"):
        shutil.rmtree(folder / used, ignore_errors=True)
    if "copy" in arguments:  # links will do, since files are replaced and never rewritten
        shutil.copytree(folder / "bare", folder / "copy", copy_function=os.link)
    variables = os.environ | ({"NUMBA_CACHE_DIR": str(folder / "new")} if first else {})

    def work() -> None:
        done = subprocess.run(
            [*_BT, *arguments], cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True
        )
        said = done.stderr.decode(errors="replace").strip()
        if done.returncode and arguments != ["doctor"]:  # whose exit code is its finding
            raise ToolkitError(
                f"it failed with exit code {done.returncode}. {said.rpartition(os.linesep)[2]}"
            )
        if "Compiling for this computer" in said and not first:
            raise Compiled

    return work
