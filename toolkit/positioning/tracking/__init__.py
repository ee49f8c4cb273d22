"""Branches through time: the same ids from frame to frame, at a fraction of the cost of finding them."""
