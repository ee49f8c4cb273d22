"""The networks by name. Reading the table does not import PyTorch."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.stereo.networks.spec import NetworkSpec
from toolkit.stereo.survey.table import SURVEY_NETWORKS

if TYPE_CHECKING:
    from toolkit.stereo.networks.base import StereoNetwork

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


def _published(builder: str, parameters: int, repository: str, licence: str = "MIT") -> NetworkSpec:
    return NetworkSpec(
        f"toolkit.stereo.networks.{builder}", parameters, licence, f"https://github.com/{repository}"
    )


_MOBILE = "cogsys-tuebingen/mobilestereonet", "Apache-2.0"
PUBLISHED_NETWORKS = {
    "psmnet": _published("psmnet:PsmNet", 5_224_768, "JiaRenChang/PSMNet"),
    "gwcnet-g": _published("gwcnet:GwcNetG", 6_518_560, "xy-guo/GwcNet"),
    "gwcnet-gc": _published("gwcnet:GwcNetGc", 6_909_728, "xy-guo/GwcNet"),
    "acvnet": _published("acvnet:AcvNet", 7_173_488, "gangweiX/ACVNet"),
    "mobilestereonet-2d": _published("mobile:MobileStereoNet2d", 2_352_706, *_MOBILE),
    "mobilestereonet-3d": _published("mobile:MobileStereoNet3d", 1_855_608, *_MOBILE),
    "raft-stereo": _published("raft:RaftStereo", 11_116_176, "princeton-vl/RAFT-Stereo"),
    "raft-stereo-realtime": _published("raft:RealtimeRaftStereo", 9_865_568, "princeton-vl/RAFT-Stereo"),
    "nerf-stereo": _published("raft:NerfStereo", 11_116_176, "fabiotosi92/NeRF-Supervised-Deep-Stereo"),
}
NETWORKS: dict[str, NetworkSpec] = {**PUBLISHED_NETWORKS, **SURVEY_NETWORKS}


def network_spec(name: str) -> NetworkSpec:
    if name not in NETWORKS:
        raise ToolkitError(f"There is no stereo network '{name}'. Choose one of: {', '.join(NETWORKS)}.")
    return NETWORKS[name]


def build_network(name: str, max_disparity_px: int | None = None, **options: Any) -> StereoNetwork:
    """The untrained network of that name. `options` are the keywords of its class."""
    from pydantic import ConfigDict, ValidationError, validate_call

    spec = network_spec(name)
    require("torch", "train")
    if max_disparity_px is not None:
        options["max_disparity_px"] = max_disparity_px
    builder = resolve_name(spec.builder)
    try:
        network: StereoNetwork = builder.__new__(builder)
        validate_call(config=ConfigDict(allow_inf_nan=False))(builder.__init__)(network, **options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ToolkitError(
            f"{name} cannot take {fault['loc'][0]}={fault['input']}: {fault['msg']}."
        ) from error
    network.name, network.options = name, options
    return network
