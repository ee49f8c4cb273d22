"""The one place that opens ONNX files: on the best provider there is, at full precision, and offline."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cv2

from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.base.folders import cache_folder

PROVIDER_VARIABLE = "BT_PROVIDER"
CPU = "CPU"
PROVIDERS = {
    "TensorRT": "TensorrtExecutionProvider",
    "CUDA": "CUDAExecutionProvider",
    "OpenVINO": "OpenVINOExecutionProvider",
    CPU: "CPUExecutionProvider",
}
"""Best first."""
_METADATA_FIELD = 14  # ModelProto.metadata_props
_VNNI = 23, 28  # OpenCV's numbers for AVX-512 VNNI and AVX-VNNI
_note_once = cache(note)


@dataclass(frozen=True)
class Port:
    """An input or output. A free size is None, and `type` is such as "tensor(float)"."""

    name: str
    shape: tuple[int | None, ...]
    type: str


class Session:
    """A model ready to run, from any number of threads.

    `provider` is a key of `PROVIDERS`, and `digest` is the same for copies of one file.
    """

    def __init__(self, path: Path, session: Any, provider: str, digest: str) -> None:
        self.path, self.provider, self.digest, self._session = path, provider, digest, session
        self.metadata: dict[str, str] = session.get_modelmeta().custom_metadata_map
        self.inputs, self.outputs = _ports(session.get_inputs()), _ports(session.get_outputs())

    def run(self, feed: Mapping[str, Array], outputs: Sequence[str] | None = None) -> list[Array]:
        """The outputs of these names, or all of them."""
        try:
            return self._session.run(outputs, feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            shapes = ", ".join(f"{name} {value.shape}" for name, value in feed.items())
            other = f", or set {PROVIDER_VARIABLE}=cpu" * (self.provider != CPU)
            raise ToolkitError(
                f"{self.path} failed on {self.provider} with {shapes}: check that it takes this size and "
                f"that there is memory for it{other}. {_first_line(error)}"
            ) from error


def runtime() -> ModuleType:
    """ONNX Runtime. Call this before any import from it: it starts its uploader as it loads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)  # its errors reach us as exceptions
    return onnxruntime


def open_session(path: Path, provider: str | None = None, *, quiet: bool = False) -> Session:
    """The model on the first provider that takes it, or on `provider` or $BT_PROVIDER alone.

    The provider is named once on standard error; with `quiet`, only if it is not the CPU.
    """
    content = files.read_bytes(path)
    digest = hashlib.sha256(content).hexdigest()
    candidates = _candidates(provider or os.environ.get(PROVIDER_VARIABLE))
    if len(candidates) > 1 and read_metadata(path).get("bt.precision") == "int8":
        candidates = [CPU]  # where its accuracy was judged: the others round differently
    for name in candidates:
        try:
            session = Session(path, _start(path, content, digest, name), name, digest)
            break
        except Exception as error:  # as above
            if name == candidates[-1]:
                raise ToolkitError(
                    f"{path} is not an ONNX model that ONNX Runtime {runtime().__version__} can run on "
                    f"{name}: copy or export it again, or upgrade ONNX Runtime. {_first_line(error)}"
                ) from error
            _note_once(f"{name} cannot run {path.name}, so the next provider is tried. {_first_line(error)}")
    if not quiet or name != CPU:
        _note_once(f"{path.name} runs in ONNX Runtime on {name} ({PROVIDERS[name]}).")
    if name == "TensorRT":
        _note_once("TensorRT builds an engine for each new model and image size, which can take minutes.")
    return session


def int8_is_quicker() -> bool:
    """Whether models run on the CPU here, and it has the instructions that make INT8 beat floats."""
    return _has_vnni() and _candidates(os.environ.get(PROVIDER_VARIABLE))[0] == CPU


def read_metadata(path: Path) -> dict[str, str]:
    """A model's metadata, without building it. Empty for a file that is no ONNX."""
    from google.protobuf.message import DecodeError

    try:
        entries = (data for number, data in _fields(files.read_bytes(path)) if number == _METADATA_FIELD)
        texts = [dict(_fields(entry)) for entry in entries]
        return {text.get(1, b"").decode(): text.get(2, b"").decode() for text in texts}
    except (DecodeError, UnicodeDecodeError):
        return {}


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The strings and sub-messages of any protobuf message, by field number."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    for field in UnknownFieldSet(Empty.FromString(message)):
        if isinstance(field.data, bytes):
            yield field.field_number, field.data


def _candidates(wanted: str | None) -> list[str]:
    available = [name for name, full in PROVIDERS.items() if full in runtime().get_available_providers()]
    chosen = [name for name in available if not wanted or wanted.lower() == name.lower()]
    if not chosen:
        raise ToolkitError(
            f"This ONNX Runtime has no provider '{wanted}', only {', '.join(available)}. "
            f"Unset {PROVIDER_VARIABLE}, or install a build that has it."
        )
    return chosen


def _has_vnni() -> bool:
    return any(map(cv2.checkHardwareSupport, _VNNI))


def _start(path: Path, content: bytes, digest: str, name: str) -> Any:
    options = runtime().SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = cv2.getNumThreads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without VNNI, x86 sums INT8 products in 16 bits, which saturate. This picks exact, slower kernels.
    if not _has_vnni():
        options.add_session_config_entry("session.x64quantprecision", "1")
    if (folder := str(path.absolute().parent)).isprintable():
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    chain = [name, "CUDA"] if name == "TensorRT" else [name]  # CUDA takes what TensorRT cannot
    providers = [(PROVIDERS[link], _provider_options(link, digest)) for link in chain]
    # Its own fallback would print on standard output.
    session = runtime().InferenceSession(content, options, providers, enable_fallback=0)
    if PROVIDERS[name] not in session.get_providers():
        raise RuntimeError("Its libraries did not load: check that this build fits the installed drivers.")
    return session


def _provider_options(name: str, digest: str) -> dict[str, str]:
    """Left alone, CUDA rounds to TF32 and OpenVINO to 16 bits, and TensorRT builds anew at every start."""
    if name == "TensorRT":
        # Its own key leaves out the weights, so a retrained model would get the old engine.
        folder = cache_folder() / "tensorrt" / runtime().__version__ / digest
        folder.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
        return {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
    return {"CUDA": {"use_tf32": "0"}, "OpenVINO": {"device_type": "CPU", "precision": "FP32"}}.get(name, {})


def _ports(arguments: Sequence[Any]) -> list[Port]:
    return [
        Port(one.name, tuple(size if isinstance(size, int) else None for size in one.shape), one.type)
        for one in arguments
    ]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
