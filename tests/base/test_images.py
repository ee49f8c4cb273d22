import cv2
import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_image

RGB = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_sixteen_bit_file_is_read_at_the_depth_that_it_uses(tmp_path, suffix, bits):
    path, stored = tmp_path / f"view{suffix}", RGB[..., ::-1].astype(np.uint16) << (bits - 8)
    cv2.imwrite(str(path), stored)
    assert np.array_equal(read_image(path), RGB)
    assert np.array_equal(read_image(path, unchanged=True), stored)


def test_grey_and_transparent_files_become_rgb(tmp_path):
    cv2.imwrite(str(tmp_path / "grey.png"), RGB[..., 0].astype(np.uint16) * 257)
    cv2.imwrite(str(tmp_path / "clear.png"), cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA))
    assert np.array_equal(read_image(tmp_path / "grey.png"), RGB[..., [0, 0, 0]])
    assert np.array_equal(read_image(tmp_path / "clear.png"), RGB)


def test_a_side_too_long_for_opencv_is_damage(tmp_path):
    (tmp_path / "long.pgm").write_bytes(b"P5 2000000 1 255 pixels")
    with pytest.raises(ToolkitError, match=r"long\.pgm is truncated or damaged"):
        read_image(tmp_path / "long.pgm")


def test_a_file_of_floats_is_no_photograph(tmp_path):
    cv2.imwrite(str(tmp_path / "depth.tif"), RGB[..., 0].astype(np.float32))
    with pytest.raises(ToolkitError, match=r"depth\.tif"):
        read_image(tmp_path / "depth.tif")
