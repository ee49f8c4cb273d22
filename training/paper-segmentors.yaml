# The paper's Table 2 for your data: fourteen segmentors, from COCO weights, 100 epochs each,
# with their makers' own settings.
#
#   bt train seg --recipe training/paper-segmentors.yaml --dataset DIR
#
# Set `reference` to false, and give another --out, for our settings for thin branches.
settings:
  epochs: 100
  reference: true
runs:
  maskrcnn-r50-c4:
  maskrcnn-r50-dc5:
  maskrcnn-r50-fpn:
  maskrcnn-r101-c4:
  maskrcnn-r101-dc5:
  maskrcnn-r101-fpn:
  maskrcnn-x101-fpn:
  yolov8n:
  yolov8s:
  yolov8m:
  yolov8l:
  yolov8x:
  yolov9c:
  yolov9e:
