import numpy as np
import pytest

from toolkit.base import images
from toolkit.camera.rgbd import d435
from toolkit.datasets.rgbd import to_millimetres
from toolkit.datasets.simulator.fill_wood import add_wood
from toolkit.datasets.simulator.grove import Grove
from toolkit.datasets.store import Dataset


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    """One 96x72 frame of each form."""
    path = tmp_path_factory.mktemp("wood") / "trees"
    add_wood(path, 9, rig=d435((96, 72)))
    return Dataset.open(path)


@pytest.fixture(scope="session")
def view():
    """A held-out form, with about a third of its wood hidden."""
    return Grove("walnut", (7, 1)).view(1, 5, d435((320, 240)))


@pytest.fixture
def frame_files(view, tmp_path):
    images.write_image(tmp_path / "rgb.png", view.image)
    images.write_image(tmp_path / "depth.png", to_millimetres(view.depth_m))
    np.save(tmp_path / "wood.npy", view.wood_m)
    return tmp_path
