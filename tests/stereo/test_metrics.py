import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.stereo.metrics import disparity_errors, fill_holes

NAN = np.nan


def test_each_figure_on_pixels_counted_by_hand():
    truth = np.array([[10, 10, 10, 10, 100, 100, NAN]], np.float32)
    found = truth + np.array([0, 1, -2.5, 4, 4, -6, 0], np.float32)
    figures = disparity_errors(found, truth).figures()
    assert figures == pytest.approx(
        {
            "rmse_px": np.sqrt((1 + 6.25 + 16 + 16 + 36) / 6),
            "epe_px": 17.5 / 6,
            "bad1": 4 / 6,  # exactly 1 px is not over 1 px
            "bad2": 4 / 6,
            "bad3": 3 / 6,
            "d1": 2 / 6,  # 4 px at 100 px is under 5%
            "density": 1,
        }
    )


def test_a_hole_over_a_twig_is_scored_as_its_background():
    truth = np.array([[5, 5, 40, 40, 8, 8]], np.float32)
    twig = truth == 40
    figures = disparity_errors(np.where(twig, NAN, truth), truth, twig).figures()
    assert (figures["epe_px"], figures["d1"], figures["density"]) == (35, 1, 0)


def test_holes_are_filled_as_kitti_fills_them():
    empty = [NAN] * 6
    holes = np.array([empty, [NAN, 7, NAN, NAN, 3, NAN], empty, [2, np.inf, 9, 9, NAN, 4], empty], np.float32)
    upper, lower = [7, 7, 3, 3, 3, 3], [2, 2, 9, 9, 4, 4]
    assert fill_holes(holes).tolist() == [upper, upper, [-1] * 6, lower, lower]
    assert np.isnan(holes[0]).all()
    assert (fill_holes(holes[:1]) == -1).all()


def test_pairs_are_pooled_by_pixel_and_no_pixel_gives_no_figure():
    small, large = np.full((1, 2), 10.0), np.full((2, 3), 10.0)
    assert (disparity_errors(small + 4, small) + disparity_errors(large, large)).figures()["d1"] == 2 / 8
    assert set(disparity_errors(small, small * NAN).figures().values()) == {None}
    with pytest.raises(ToolkitError, match="cannot be scored"):
        disparity_errors(small, large)
