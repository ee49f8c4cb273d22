# The paper's chosen pipeline: YOLOv9e, NeRF-Stereo and centroid sampling.
#   bt evaluate --protocol evaluation/paper-pipeline.yaml
# It needs two sets of weights. Put them at these paths, or name them with --seg and --stereo:
#   YOLOv9e trained on branches: bt train seg --model yolov9e
#   the RAFT-Stereo checkpoint of https://github.com/fabiotosi92/NeRF-Supervised-Deep-Stereo
segmentors: [runs/seg/yolov9e]
matchers: ["nerf-stereo:weights/nerf-stereo.tar"]
trace: false
fusions:
  centroid: {}
