"""Segmentors: from one image to the outlines of its branches and trunks."""
