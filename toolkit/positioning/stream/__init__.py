"""Branches of a camera or recording, frame after frame, and ways to watch them."""
