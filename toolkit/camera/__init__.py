"""Calibration, rectification and frame sources."""
