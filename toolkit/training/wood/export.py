"""Wood networks as ONNX files, which run without PyTorch. That of wood-lite can still be fine-tuned."""

from pathlib import Path

import onnx
import torch

from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.onnx import read_metadata
from toolkit.camera.rgbd import D435_SIZE_WH, d435
from toolkit.datasets.simulator.forms import FORMS
from toolkit.datasets.simulator.grove import HELICES, Grove
from toolkit.occlusion.inputs import network_input, padded
from toolkit.occlusion.models import CARD_KEY, DEFAULT_MODEL, PAD_PX, Card, find_weights, read_card
from toolkit.occlusion.networks.base import WoodNetwork
from toolkit.occlusion.networks.weights import build_network, load_network
from toolkit.training import tracing


def read_network(source: str | Path) -> WoodNetwork:
    """The network of a name, a run folder, or a weights file of either kind, in eval mode."""
    path = find_weights(source)
    if path.suffix.lower() != ".onnx":
        return load_network(path)
    network = build_network(read_card(read_metadata(path), path))
    tracing.read_filled(path, network)
    return network.eval()


def export_wood(source: str | Path, out: Path) -> None:
    """Takes `frame` (1, 5, H, W) of any multiples of `PAD_PX`, and gives `maps` (1, 3, H, W)."""
    network = read_network(source)
    example = {"frame": torch.ones(1, 5, 2 * PAD_PX, 3 * PAD_PX)}
    metadata = {CARD_KEY: network.card.model_dump_json()}
    if network.card.model == DEFAULT_MODEL:
        graph = tracing.template(build_network(network.card), example, ["maps"])
        tracing.write_filled(out, graph, network, metadata)
        return
    model = tracing.trace(network, example, ["maps"], free_size=True)
    onnx.helper.set_model_props(model, metadata)
    files.write_bytes(out, model.SerializeToString())


def sample_inputs(card: Card, count: int) -> list[Array]:
    """Simulated frames as the network takes them, each (1, 5, H, W)."""
    rig = d435((card.long_side_px, card.long_side_px * D435_SIZE_WH[1] // D435_SIZE_WH[0]))
    forms = [name for name, form in FORMS.items() if not form.held_out]
    groves = (Grove(forms[index % len(forms)], (index,)) for index in range(count))
    views = (grove.view(n % len(HELICES), len(HELICES), rig, bare=False) for n, grove in enumerate(groves))
    return [padded(network_input(view.image, view.depth_m))[None] for view in views]
