import sys

import pytest

from toolkit.base import files

LITTER = f".{'0' * 32}.partial"


def test_litter_is_cleared_and_neither_a_live_write_nor_a_users_file(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / LITTER).touch()
    (tmp_path / LITTER).mkdir()
    (tmp_path / ".mine.partial").touch()
    assert files.is_vacant(tmp_path / "out") and not files.is_vacant(tmp_path)
    with files.new_folder(tmp_path / "out") as folder:
        (folder / "first").touch()
        files.write_bytes(tmp_path / "out/../other", b"")  # a spelling that has not been swept yet
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".mine.partial", "first", "other", "out"]


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_folder_is_replaced_with_or_without_an_atomic_exchange(tmp_path, monkeypatch, platform):
    files.write_bytes(tmp_path / "out/old", b"")
    monkeypatch.setattr(sys, "platform", platform)
    with files.new_folder(tmp_path / "out", replace=True) as folder:
        (folder / "new").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "out"]
