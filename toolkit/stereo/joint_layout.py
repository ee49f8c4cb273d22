"""What a joint model's file holds. Training and inference both read it from here.

Inputs `left` and `right` are (1, 3, H, W) RGB of 0 to 255 at working size, padded as for ridge. Outputs are
ridge's `maps`, and `disparity` and `confidence`, each (1, 1, H, W).
"""

from pathlib import Path

SHIPPED_WEIGHTS = Path(__file__).with_name("joint.onnx")
LONG_SIDE_KEY = "joint.long_side_px"
"""The ONNX metadata entry that marks a joint model and says how far it shrinks images."""
INPUTS, OUTPUTS = ("left", "right"), ("maps", "disparity", "confidence")
LEVELS = 128
HIGHEST_PX = 123
"""The network tries `LEVELS` whole disparities of the shrunk pair, from this one down to just under zero."""
