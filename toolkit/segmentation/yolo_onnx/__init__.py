"""YOLO models that `bt export` wrote, run without PyTorch."""
