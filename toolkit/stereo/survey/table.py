"""The survey's networks by name. No author's checkpoint fits them."""

from toolkit.stereo.networks.spec import NetworkSpec


def _ours(builder: str, parameters: int) -> NetworkSpec:
    return NetworkSpec(f"toolkit.stereo.survey.{builder}", parameters, "Apache-2.0")


SURVEY_NETWORKS = {
    "mc-cnn": _ours("mc_cnn:McCnnFast", 111_360),
    "mc-cnn-accurate": _ours("mc_cnn:McCnnAccurate", 870_337),
    "sgm-nets": _ours("sgm_nets:SgmNets", 22_184),
    "dispnetc": _ours("dispnet:DispNetC", 37_337_094),
    "gc-net": _ours("gcnet:GcNet", 2_845_408),
    "segstereo": _ours("segstereo:SegStereo", 3_725_844),
    "ga-net": _ours("ganet:GaNet", 2_709_147),
    "hsmnet": _ours("hsmnet:HsmNet", 2_054_096),
    "edgestereo": _ours("edgestereo:EdgeStereo", 2_083_277),
}
