# RAFT-Stereo as Lipson et al. trained it: Scene Flow, then Middlebury; and the real-time model.
#
#   bt train stereo --recipe training/stereo/raft-stereo.yaml --device 0
#
# `batch` is for one device: divide it among several.
settings:
  model: raft-stereo
  dataset: sceneflow
  batch: 8
  options: {loss: l1, learning_rate: 0.0002, weight_decay: 0.00001, schedule: one-cycle, gradient_clip: 1, crop_wh: [720, 320], steps: 200000}
runs:
  sceneflow: {from_scratch: true}
  middlebury:
    dataset: middlebury
    weights: sceneflow
    options: {learning_rate: 0.00002, steps: 4000, crops: 200}
  realtime: {model: raft-stereo-realtime, from_scratch: true}
