import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

from toolkit.annotations.formats.coco import write_coco
from toolkit.datasets.store import Dataset

HERE = Path(__file__).parent
collect_ignore = [] if os.environ.get("BT_FAULTS") else ["test_annotate.py"]


@pytest.fixture(scope="session")
def worker():
    """`worker(folder, arguments, fault=None, share=0, usual=None)`, where `fault` is named in worker.py."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
    command, pipe = [sys.executable, HERE / "worker.py"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | threads) as process:

        def ask(folder, arguments, fault=None, share=0, usual=None):
            print(json.dumps([str(folder), arguments, fault, share, usual]), file=process.stdin, flush=True)
            return SimpleNamespace(**json.loads(process.stdout.readline()))

        yield ask


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """What commands start from: five 192x96 pairs of a stick 1.05 m away, in several forms.

    set: with splits and all truth. bare: with left outlines alone. run: a finished ridge run.
    photos/left, photos/right, left.png, right.png, film.avi: the views. rig.json, coco/, tape.csv.
    """
    folder = tmp_path_factory.mktemp("inputs")
    with zipfile.ZipFile(HERE.parent / "formats_kept" / "0.1.0.zip") as archive:
        archive.extractall(folder)
    full, bare = Dataset.open(folder / "set"), Dataset.create(folder / "bare")
    film = cv2.VideoWriter(str(folder / "film.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 1, (384, 96))
    for pair in full.pairs():
        views = pair.image("left"), pair.image("right")
        bare.add(*views, pair.rig, name=pair.name, outlines={"left": pair.outlines()})
        film.write(cv2.hconcat(views))
        for view in pair.views:
            (folder / "photos" / view).mkdir(parents=True, exist_ok=True)
            shutil.copy(pair.image_path(view), folder / "photos" / view / f"{pair.name}.png")
    film.release()
    for name in ("left.png", "right.png", "rig.json"):
        shutil.copy(pair.folder / name, folder)
    write_coco(full.labelled_images(), folder / "coco")
    rows = (f"{name},1,1.05,depth\n" for name in full.names())
    (folder / "tape.csv").write_text("".join(["pair,branch,distance_m,kind\n", *rows]))
    return folder
