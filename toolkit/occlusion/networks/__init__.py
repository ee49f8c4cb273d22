"""The wood networks, in PyTorch."""
