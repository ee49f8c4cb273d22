import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from toolkit.base import onnx
from toolkit.base.errors import ToolkitError
from toolkit.segmentation.ridge.segmentor import SHIPPED_WEIGHTS


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.delenv(onnx.PROVIDER_VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = tmp_path / f"{tmp_path.name} é.onnx"
    path.write_bytes(SHIPPED_WEIGHTS.read_bytes())
    return path


def test_a_session_names_its_provider_once_and_not_on_standard_output(model, capfd):
    session = onnx.open_session(model, "cpu")
    onnx.open_session(model, "cpu")
    stdout, stderr = capfd.readouterr()
    assert not stdout and stderr.count("CPUExecutionProvider") == 1
    assert session.inputs == [onnx.Port("image_rgb", (1, 3, None, None), "tensor(float)")]
    assert onnx.read_metadata(model) == session.metadata == {"ridge.long_side_px": "960"}
    with pytest.raises(ToolkitError, match=r"failed on CPU with image_rgb \(1, 2\)"):
        session.run({"image_rgb": np.zeros((1, 2), np.float32)})


@pytest.mark.parametrize("length", [0, 9, 100_000])
def test_a_damaged_file_is_named(model, length):
    model.write_bytes(model.read_bytes()[:length])
    assert onnx.read_metadata(model) == {}
    with pytest.raises(ToolkitError, match=r"é\.onnx is not an ONNX model"):
        onnx.open_session(model)


def test_providers_are_tried_best_first_and_a_chosen_one_is_never_swapped(model, monkeypatch, capfd):
    runtime, asked = onnx.runtime(), []
    real = runtime.InferenceSession

    def start(content, options, providers, **keywords):
        """TensorRT raises, and CUDA leaves the work to the CPU, as each does without its libraries."""
        asked.append(dict(providers))
        if "Tensorrt" in providers[0][0]:
            raise RuntimeError("no libnvinfer")
        session = real(content, options, ["CPUExecutionProvider"], **keywords)
        if "CUDA" in providers[0][0]:
            return session
        parts = {name: getattr(session, name) for name in ("get_modelmeta", "get_inputs", "get_outputs")}
        return SimpleNamespace(get_providers=lambda: [providers[0][0]], **parts)

    monkeypatch.setattr(runtime, "InferenceSession", start)
    monkeypatch.setattr(runtime, "get_available_providers", lambda: sorted(onnx.PROVIDERS.values()))
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert onnx.open_session(model, quiet=True).provider == "OpenVINO"
    stderr = capfd.readouterr().err
    assert "no libnvinfer" in stderr and "CUDA cannot run" in stderr and "on OpenVINO" in stderr
    assert asked[1]["CUDAExecutionProvider"]["use_tf32"] == "0"
    monkeypatch.setenv(onnx.PROVIDER_VARIABLE, "cuda")
    with pytest.raises(ToolkitError, match="CUDA"):
        onnx.open_session(model)
    with pytest.raises(ToolkitError, match="no provider 'tpu'"):
        onnx.open_session(model, "tpu")


def test_nothing_is_left_in_the_home_folder(model, tmp_path):
    """With its telemetry on, ONNX Runtime keeps a device identifier and a queue of events there."""
    (home := tmp_path / "home").mkdir()
    code = "import sys, pathlib, toolkit.base.onnx as o; o.open_session(pathlib.Path(sys.argv[1]), 'cpu')"
    plain = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_"))}
    subprocess.run([sys.executable, "-c", code, model], env=plain | {"HOME": str(home)}, check=True)
    assert not list(home.iterdir())


@pytest.mark.parametrize("vnni", [False, True])
def test_the_default_ridge_is_int8_only_where_that_is_quicker(monkeypatch, vnni):
    from toolkit.segmentation.segmentor import build_segmentor

    monkeypatch.setenv(onnx.PROVIDER_VARIABLE, "cpu")
    monkeypatch.setattr(onnx.cv2, "checkHardwareSupport", lambda _: vnni)
    kinds = [build_segmentor(name)._session.metadata.get("bt.precision") for name in (None, "ridge-float")]
    assert kinds == ["int8" if vnni else None, None]
