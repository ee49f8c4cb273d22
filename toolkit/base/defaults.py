"""Defaults and limits that several layers share. Light enough to import for `bt --help`."""

from pathlib import Path

DATASET = Path("datasets/branches")
RUNS = Path("runs")
NEAREST_M = 0.4
REACH_M = 3.0
STAND_OFF_MM = 20.0
MAX_DIAMETER_MM = 60.0  # the thickest wood that the cutter takes

# docs/limits.md states these.
MAX_IMAGE_PIXELS = 64_000_000
MAX_FILE_BYTES = 2**31
MAX_SETTINGS_BYTES = 2**20  # calibrations, recipes and other YAML
MAX_YAML_DEPTH = 100
MAX_YAML_VALUES = 100_000  # with every alias spelt out
MAX_OUTLINES_AN_IMAGE = 10_000
MAX_OUTLINES = 1_000_000  # in one export
MAX_OUTLINE_POINTS = 1_000_000
MAX_RING_LENGTH_PX = 2_000_000  # inside the image
