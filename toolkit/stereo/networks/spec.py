"""One line of the table of networks."""

from dataclasses import dataclass

WEIGHTS_NAME = "best.safetensors"  # in a run folder


@dataclass(frozen=True)
class NetworkSpec:
    """What is known of a network without building it.

    Attributes:
        builder: its class, as "module:Class".
        licence: that of the authors' code.
        weights_url: the page that links to the published weights, if there are any that load here.
    """

    builder: str
    parameters: int
    licence: str
    weights_url: str | None = None
