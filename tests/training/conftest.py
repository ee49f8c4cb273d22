import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from toolkit.annotations.outline import Outline
from toolkit.datasets.store import Dataset


def draw_sticks(path, splits=("train",) * 4 + ("val", "test"), label="branch"):
    """A data set of 128x96 single views, each with one dark stick."""
    dataset, random = Dataset.create(path), np.random.default_rng(0)
    for split in splits:
        top, bottom = random.uniform(10, 100, 2)
        stick = Outline(
            (np.array([[top, 8], [top + 12, 8], [bottom + 12, 88], [bottom, 88]]),), label or "branch"
        )
        image = random.integers(150, 250, (96, 128, 3), np.uint8)
        image[stick.mask((128, 96))] //= 4
        dataset.add(image, split=split, outlines={"left": [stick]} if label else None)
    return dataset


@pytest.fixture
def make_sticks(tmp_path):
    return partial(draw_sticks, tmp_path / "sticks")


@pytest.fixture
def sticks(make_sticks):
    return make_sticks()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that stands in for the makers' servers, and an empty cache."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("BT_WEIGHTS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield folder
        server.shutdown()


@pytest.fixture
def trap(tmp_path):
    """An object whose unpickling creates the file `trap.sprung`."""

    class Trap:
        sprung = tmp_path / "sprung"

        def __reduce__(self):
            return open, (str(self.sprung), "w")

    return Trap()
