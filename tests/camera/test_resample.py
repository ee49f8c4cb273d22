import cv2
import numpy as np
import pytest

from toolkit.camera.resample import resample_rgb


@pytest.mark.parametrize("size_hw", [(2, 2), (2, 9), (37, 101)])
def test_it_agrees_with_opencv_inside_on_and_beyond_the_border(size_hw):
    random = np.random.default_rng(0)
    image = random.integers(0, 256, (*size_hw, 3), np.uint8)
    y, x = (random.integers(-96, 32 * side + 96, (50, 67)).astype(np.float32) / 32 for side in size_hw)
    expected = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    assert np.abs(resample_rgb(image, x, y).astype(int) - expected).max() <= 1


def test_places_that_are_no_numbers_stay_inside_a_strided_image():
    image = np.random.default_rng(0).integers(0, 256, (5, 14, 3), np.uint8)[:, 7:]
    places = np.array([[np.nan, -np.inf, np.inf, 1e30]], np.float32)
    corners = image[[0, 0, -1, -1], [0, 0, -1, -1]]
    np.testing.assert_array_equal(resample_rgb(image, places, places)[0], corners)
