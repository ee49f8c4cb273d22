import pytest

from toolkit.base.errors import ToolkitError
from toolkit.segmentation.children import is_out_of_memory
from toolkit.segmentation.downloads import fetch_weights
from toolkit.segmentation.models import YOLO, find_model
from toolkit.segmentation.segmentor import build_segmentor


@pytest.mark.parametrize(("given", "name"), [("YOLOv8s-seg", "yolov8s"), ("yolo11n", "yolo11n")])
def test_ultralytics_releases_are_found_by_name(given, name):
    model = find_model(given)
    assert (model.name, model.family) == (name, YOLO)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("yolov8s", "until it is trained"),
        ("nonsense", "not a run folder"),
        (".", "holds no trained segmentor"),
        ("notes.txt", "not a weights file"),
    ],
)
def test_what_is_no_segmentor_is_explained(source, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ToolkitError, match=cause):
        build_segmentor(source)


def test_only_real_weights_enter_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("BT_WEIGHTS_MIRROR", raising=False)
    source = tmp_path / "model.pt"
    source.write_text("<html>Sign in to this network</html>")
    with pytest.raises(ToolkitError, match=r"no weights file.*--from-scratch"):
        fetch_weights(source.as_uri())
    source.write_bytes(b"PK weights")
    fetch_weights(source.as_uri())
    source.unlink()
    assert fetch_weights(source.as_uri()).read_bytes() == b"PK weights"


def test_pytorchs_own_memory_error_is_recognised():
    torch = pytest.importorskip("torch")
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(raised.value) and not is_out_of_memory(RuntimeError("shapes differ"))
