"""Stereo without learning: stages to combine freely, and the presets."""
