"""Training YOLO with Ultralytics."""
