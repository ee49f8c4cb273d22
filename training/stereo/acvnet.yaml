# ACVNet as Xu et al. trained it: on Scene Flow the attention, the rest, then all; then both KITTI sets.
#
#   bt train stereo --recipe training/stereo/acvnet.yaml --device 0
#
# `batch` is for one device: divide it among several. `drops` are shares of the run's budget.
settings:
  model: acvnet
  dataset: sceneflow
  epochs: 64
  batch: 20
  options:
    loss: smooth-l1
    learning_rate: 0.001
    drops: [0.3125, 0.5, 0.625, 0.75, 0.875]
    crop_wh: [512, 256]
    augment: false
    freeze_norm_after: 1
runs:
  attention:
    from_scratch: true
    options: {loss_weights: [1, 0, 0, 0]}
  rest:
    weights: attention
    options: {loss_weights: [0, 0.5, 0.7, 1], frozen: ["feature_extraction.*", "patch*", "*_att_.*"]}
  sceneflow:
    weights: rest
    options: {loss_weights: [0.5, 0.5, 0.7, 1]}
  kitti:
    dataset: kitti2015
    weights: sceneflow
    epochs: 600
    options: {also: [kitti2012], drops: [0.6667], drop_factor: 0.1}
