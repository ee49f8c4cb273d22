"""Every command that writes is killed and runs out of disk, at seeded moments. Add yours to WRITERS.

BT_FAULTS=N runs N trials of each fault, and the slow commands too.
"""

import json
import os
import random
import shutil
from dataclasses import dataclass
from fnmatch import fnmatch

import pytest

from toolkit.datasets.store import Dataset


@dataclass(frozen=True)
class Writer:
    """A command, run in a copy of the `inputs` fixture. Patterns are fnmatch's, on paths within that copy.

    before: a command that prepares the folder.
    varies: files that differ from run to run, or have states between the first and the last.
    kept: files that a rerun must not write again once they are there.
    adds: a rerun may leave more than one undisturbed run does, under other names.
    slow: only with BT_FAULTS. It may work in a child process, which only some faults reach.
    """

    command: str
    before: str = ""
    varies: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    adds: bool = False
    slow: bool = False


PAIR = "left.png right.png --calib rig.json"
WRITERS = {
    "locate": Writer(f"locate {PAIR} --seg run --out found"),
    "disparity": Writer(f"disparity {PAIR} --out map.pfm --stages stages"),
    "capture": Writer(
        "capture --source film.avi --calib rig.json --count 3 --allow all --no-preview --dataset new",
        varies=("new/pairs/*",),
        kept=("new/pairs/*",),
        adds=True,
    ),
    "dataset add": Writer("dataset add photos --calib rig.json --dataset new", kept=("new/pairs/*",)),
    "dataset add, a set": Writer("dataset add set --dataset new", kept=("new/pairs/*",)),
    "dataset simulate": Writer(
        "dataset simulate --count 2 --kind plain --calib rig.json --dataset new",
        kept=("new/pairs/*",),
        adds=True,
    ),
    "dataset reference": Writer("dataset reference tape.csv --dataset set"),
    "dataset split": Writer("dataset split --dataset bare --val 0.2 --test 0.4"),
    "dataset show": Writer("dataset show --dataset set"),
    "annotate import": Writer("annotate import coco --dataset bare"),
    "annotate propagate": Writer("annotate propagate --dataset bare"),
    "convert": Writer("convert set --to coco --out new"),
    "convert, again": Writer("convert set --to yolo --out new", before="convert set --to coco --out new"),
    "calibrate": Writer("calibrate --dataset set", adds=True),
    "evaluate": Writer(
        "evaluate --dataset set --split all --count 2 --seg labels --method centroid --out new",
        varies=("new/*",),
    ),
    "evaluate seg": Writer(
        "evaluate seg --dataset set --seg run --out new", varies=("new/*", "run/metrics.json")
    ),
    "evaluate stereo": Writer("evaluate stereo --dataset set --stereo sgbm --out new", varies=("new/*",)),
    "stream": Writer(
        "stream film.avi --calib rig.json --seg run --count 3 --record new.mp4", varies=("new.mp4",)
    ),
    "train stereo": Writer(
        "train stereo --model mobilestereonet-2d --from-scratch --dataset set --supervision self --epochs 3 "
        "--max-disparity 32 --set crop_wh=[64,32] --out new",
        varies=("new/*",),
        adds=True,
        slow=True,
    ),
    "stream, to a viewer": Writer(
        "stream film.avi --calib rig.json --seg run --count 3 --view-file new.rrd",
        varies=("new.rrd",),
        slow=True,
    ),
    "evaluate flights": Writer(
        "evaluate flights --count 1 --frames 2 --resolution vga --seg run --out new",
        varies=("new/*",),
        slow=True,
    ),
    "export": Writer("export run --dataset set --out new.onnx", slow=True),
    "train seg": Writer(
        "train seg --dataset set --epochs 3 --out new", varies=("new/*",), adds=True, slow=True
    ),
    "train joint": Writer(
        "train joint --dataset set --epochs 3 --out new", varies=("new/*",), adds=True, slow=True
    ),
}
KILLS = ("kill_between_steps", "kill_within_a_file")
FULL_DISKS = ("fill_the_disk", "refuse_new_files")
TRIALS = int(os.environ.get("BT_FAULTS", 0))


def files_in(folder):
    """The content of each file that is not hidden."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if "/." not in f"/{name}"}


def matches(name, patterns):
    return any(fnmatch(name, pattern) for pattern in patterns)


@pytest.mark.parametrize("name", [name for name, writer in WRITERS.items() if TRIALS or not writer.slow])
def test_nothing_finished_is_lost_and_a_rerun_carries_on(name, worker, inputs, tmp_path):
    writer, folder = WRITERS[name], tmp_path / "work"
    arguments = writer.command.split()

    def reset():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(inputs, folder)
        assert not (writer.before and worker(folder, writer.before.split()).code)
        return files_in(folder)

    first = reset()
    undisturbed = worker(folder, arguments)
    assert undisturbed.code == 0, undisturbed.output
    last = files_in(folder)
    sizes = [len(content) for path, content in last.items() if content != first.get(path)]
    usual = vars(undisturbed) | {"largest_bytes": max(sizes), "written_bytes": sum(sizes) + 2048 * len(sizes)}
    faults = ("kill_on_the_clock", "fill_the_disk") if writer.slow else KILLS + FULL_DISKS
    moments, struck = random.Random(name), 0
    for fault in faults * (TRIALS or 2):
        reset()
        share = moments.random()
        print(f"{fault} at {share}")
        result = worker(folder, arguments, fault, share, usual)
        struck += bool(result.code)
        assert "Traceback" not in result.output, result.output
        if result.code and fault in FULL_DISKS:
            assert result.code == 1, result.output
            assert any(cause in result.output for cause in ("space", "too large")), result.output
        check_whole(files_in(folder), first, last, writer)
        kept = {
            path: (folder / path).stat().st_mtime_ns
            for path in files_in(folder)
            if matches(path, writer.kept)
        }
        if result.code:
            rerun = worker(folder, arguments)
            assert rerun.code == 0, rerun.output
        assert kept == {path: (folder / path).stat().st_mtime_ns for path in kept}
        check_finished(files_in(folder), last, writer)
        assert not list(folder.rglob("*.partial"))
    assert struck


def test_a_capture_that_is_taken_up_again_stays_one_burst(worker, inputs, tmp_path):
    folder, arguments = shutil.copytree(inputs, tmp_path / "work"), WRITERS["capture"].command.split()
    worker(folder, arguments)
    dataset = Dataset.open(folder / "new")
    shutil.rmtree(dataset.pairs()[-1].folder)
    assert worker(folder, arguments).output.count("Saved before") == 2
    assert len(dataset.pairs()) == 3 and len({pair.record.group for pair in dataset.pairs()}) == 1


def check_whole(now, first, last, writer):
    """Each file is as it was or as it will be, and none that should stay has gone."""
    assert first.keys() & last.keys() <= now.keys()
    if first.keys() - now.keys():
        assert last.keys() <= now.keys(), "the old output went before the new one was there"
    for path, content in now.items():
        if not matches(path, writer.varies):
            assert content in (first.get(path), last.get(path)), f"{path} is half written"
        elif path.endswith(".json"):
            json.loads(content)


def check_finished(now, last, writer):
    if writer.adds:
        assert len(now) >= len(last)
    else:
        assert last.keys() <= now.keys()
        assert all("/history/" in path for path in now.keys() - last.keys())  # a backup may be made twice
    assert not [path for path in last if not matches(path, writer.varies) and now.get(path) != last[path]]
