# ridge against YOLOv8s from random weights, sized for a processor: see docs/ridge-vs-yolo.md.
# The comparison counts only if YOLO has really learnt: box_map50 of 80 or more in segmentors.json.
settings:
  from_scratch: true
  minutes: 32
runs:
  ridge:
  yolov8s:
    batch: 8
    options: {mask_ratio: 1, mosaic: 0, lr0: 0.001, warmup_epochs: 0.5, max_det: 20}
