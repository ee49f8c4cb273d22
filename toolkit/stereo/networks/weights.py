"""Saves a network, and loads one from our own file, a run folder or an author's checkpoint."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from toolkit.base import files
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.stereo.networks.base import StereoNetwork
from toolkit.stereo.networks.checkpoint import COUNTER, Checkpoint, read_checkpoint, unwrapped
from toolkit.stereo.networks.spec import WEIGHTS_NAME
from toolkit.stereo.networks.table import build_network, network_spec

_HEADER = "stereo_network"
_SAME_LAYERS = {"raft-stereo", "nerf-stereo"}


class _Header(BaseModel):
    name: str
    options: dict[str, Any]


def save_weights(path: Path, network: StereoNetwork, name: str | None = None) -> None:
    """Writes a safetensors file that says which network it is for, and with which options."""
    header = _Header(name=name or network.name, options=network.options)
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in network.state_dict().items()}
    files.write_bytes(path, save(tensors, {_HEADER: header.model_dump_json()}))


def load_network(source: Path | str, name: str | None = None, **options: Any) -> StereoNetwork:
    """The trained network in a file or run folder, in eval mode, with every one of its layers filled.

    `name` is the network that the caller expects. `options` overrule those of the file; None does not.
    """
    if name is not None:
        network_spec(name)
    checkpoint, header = _read(_weights_file(Path(source)))
    found = header.name if header else checkpoint.network_name()
    if name not in (None, found) and {name, found} != _SAME_LAYERS:
        raise ToolkitError(f"{source} holds {found}, not {name}: name that network, or give other weights.")
    name = name or found
    own = header.options if header else checkpoint.quirks(name)
    options = own | {key: value for key, value in options.items() if value is not None}
    if own and not header:
        note(f"{source} is read as {name} with {', '.join(f'{key}={options[key]}' for key in own)}.")
    network = build_network(name, **options)
    _fill(network, checkpoint)
    return network.eval()


def _weights_file(source: Path) -> Path:
    path = source / WEIGHTS_NAME if source.is_dir() else source
    if path.is_file():
        return path
    if source.is_dir():
        raise ToolkitError(
            f"{source} has no {WEIGHTS_NAME}: give a weights file, or a run of `bt train stereo` that has "
            "finished an epoch."
        )
    raise ToolkitError(f"{source} does not exist: give a weights file or a run folder.")


def _read(path: Path) -> tuple[Checkpoint, _Header | None]:
    if path.suffix.lower() != ".safetensors":
        return read_checkpoint(path), None
    try:
        with safe_open(path, "pt") as file:
            tensors = unwrapped({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
            text = (file.metadata() or {}).get(_HEADER)
        return Checkpoint(path, tensors), _Header.model_validate_json(text) if text else None
    except (SafetensorError, OSError, ValueError) as error:
        raise ToolkitError(f"{path} is no readable safetensors file: copy or download it again.") from error


def _fill(network: StereoNetwork, checkpoint: Checkpoint) -> None:
    wanted: dict[str, Tensor] = network.state_dict()
    given = {key: value for key, value in wanted.items() if key.endswith(COUNTER)} | checkpoint.tensors
    shared = [key for key in wanted if key in given]
    faults = {
        "missing": [key for key in wanted if key not in given],
        "unknown": [key for key in given if key not in wanted],
        "of another shape": [key for key in shared if given[key].shape != wanted[key].shape],
        "not finite": [key for key in shared if not given[key].isfinite().all()],
    }
    listed = [f"{len(keys)} {fault}, such as {keys[0]}" for fault, keys in faults.items() if keys]
    if listed:
        raise ToolkitError(
            f"{checkpoint.path} does not fit {network.name} with a range of {network.max_disparity_px} px. "
            f"Tensors: {'; '.join(listed)}. Give whole weights of that network, with their own options."
        )
    network.load_state_dict(given)
