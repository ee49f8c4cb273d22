"""YOLO segmentation through Ultralytics."""
