"""Stereo networks on shared blocks. Layers carry the names that the published checkpoints give them."""
