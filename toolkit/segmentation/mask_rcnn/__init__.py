"""Mask R-CNN through detectron2, which lives in an environment of its own."""
