"""Training Mask R-CNN with detectron2."""
