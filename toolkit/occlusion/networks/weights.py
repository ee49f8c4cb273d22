"""Building, sizing, saving and loading wood networks. Weights are safetensors, which run no code."""

from importlib import import_module
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch.utils.flop_counter import FlopCounterMode

from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.camera.rgbd import D435_SIZE_WH
from toolkit.occlusion.models import CARD_KEY, PAD_PX, Card, read_card
from toolkit.occlusion.networks.base import WoodNetwork


def build_network(card: Card) -> WoodNetwork:
    """With random weights."""
    module, name = card.architecture.builder.split(":")
    return getattr(import_module(f"toolkit.occlusion.networks.{module}"), name)(card)


def with_size(card: Card) -> Card:
    """The card with its network's parameters, and the multiply-accumulates for one D435 frame."""
    sides_px = (side * card.long_side_px / D435_SIZE_WH[0] for side in D435_SIZE_WH[::-1])
    with torch.device("meta"):
        network = build_network(card).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, 5, *(int(-(-side // PAD_PX) * PAD_PX) for side in sides_px)))
    parameters = sum(tensor.numel() for tensor in network.parameters())
    return card.model_copy(update={"parameters": parameters, "giga_macs": counter.get_total_flops() / 2e9})


def save_network(path: Path, network: WoodNetwork) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    files.write_bytes(path, safetensors.torch.save(tensors, {CARD_KEY: network.card.model_dump_json()}))


def load_network(path: Path) -> WoodNetwork:
    """What `save_network` wrote, in eval mode."""
    try:
        with safe_open(path, "pt") as file:
            network = build_network(read_card(file.metadata() or {}, path))
        network.load_state_dict(safetensors.torch.load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ToolkitError(
            f"{path} is damaged, or holds no weights of a wood model ({str(error)[:80]}): "
            "give a run folder of `bt train wood`, or copy the file again."
        ) from error
    return network.eval()
