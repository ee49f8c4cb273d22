# ridge against YOLOv8s on real photographs: see docs/ridge-vs-yolo.md.
# Each starts from its own run of ridge-vs-yolo.yaml, so neither has seen any other data.
settings:
  minutes: 8
runs:
  ridge:
    weights: runs/seg/ridge-vs-yolo/ridge
    options: {learning_rate: 0.004}
  yolov8s:
    weights: runs/seg/ridge-vs-yolo/yolov8s
    image_size: 640
    batch: 2
    options: {rect: true, mosaic: 0, lr0: 0.001, warmup_epochs: 0.5, max_det: 100}
