# ridge against YOLOv8s: the same data, the same wall-clock budget, both from random weights.
#
#   bt dataset simulate --dataset datasets/simulated --count 2000
#   bt train seg --recipe training/ridge-vs-yolo.yaml --dataset datasets/simulated
#
# Under a time budget the best image size is not known beforehand, so YOLO gets three tries and
# ridge is compared with the best of them. The comparison counts only if that one has really learnt:
# box_map50 of 80 or more in segmentors.json. If it has not, raise --minutes. Run nothing else on
# the machine meanwhile. The budget suits one GPU.
settings:
  from_scratch: true
  minutes: 240
runs:
  ridge:
  yolov8s-640: {model: yolov8s, image_size: 640, batch: 16, options: {mask_ratio: 1}}
  yolov8s-1280: {model: yolov8s, image_size: 1280, batch: 8}
  yolov8s-1920: {model: yolov8s, image_size: 1920, batch: 4}
