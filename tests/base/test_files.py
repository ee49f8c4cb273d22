import csv
import json

import numpy as np
import pytest

from toolkit.base import files, images
from toolkit.base.errors import ToolkitError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_reads_as_editors_save_it(tmp_path, encoding):
    text = "pair;distance\r\nforêt-1;1,52\r\n"
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert files.read_text(tmp_path / "a.csv") == text


def test_a_failed_folder_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), files.new_folder(tmp_path / "out") as folder:
        (folder / "half").write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())


def test_a_folder_with_files_is_never_replaced(tmp_path):
    files.write_bytes(tmp_path / "out/mine", b"kept")
    with pytest.raises(ToolkitError, match="cannot be written"), files.new_folder(tmp_path / "out"):
        pass
    assert (tmp_path / "out/mine").read_bytes() == b"kept"


def test_json_has_no_nan_and_csv_no_formula(tmp_path):
    assert json.loads(files.to_json([np.nan, np.array([[1.0, np.nan]]).T])) == [None, [[1.0], [None]]]
    files.write_csv(tmp_path / "a.csv", ("name", "error"), [("=1+1", -2.5), ("b", np.nan)])
    rows = list(csv.reader(files.read_text(tmp_path / "a.csv").splitlines()))
    assert rows == [["name", "error"], ["'=1+1", "-2.5"], ["b", ""]]


def test_pfm_round_trips_with_unknowns(tmp_path):
    values = np.array([[1.5, np.nan, 3], [4, 5, -6]], np.float32)
    images.write_pfm(tmp_path / "a.pfm", values)
    np.testing.assert_array_equal(images.read_pfm(tmp_path / "a.pfm"), values)


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg"])
def test_a_truncated_image_is_named(tmp_path, name):
    images.write_image(tmp_path / name, np.random.default_rng(0).integers(0, 255, (60, 80, 3), np.uint8))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:2000])
    with pytest.raises(ToolkitError, match=name):
        images.read_image(tmp_path / name)


def test_yaml_as_pasted_from_a_web_page_or_indented_with_tabs(tmp_path):
    (tmp_path / "a.yaml").write_text("a:\xa01\nb:\n\t- x\xa0y\nc:\n\xa0\xa0d: 2\n", "utf-8")
    assert files.read_yaml(tmp_path / "a.yaml") == {"a": 1, "b": ["x\xa0y"], "c": {"d": 2}}
