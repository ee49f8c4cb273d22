# PSMNet as Chang and Chen trained it: Scene Flow, then KITTI 2015.
#
#   bt train stereo --recipe training/stereo/psmnet.yaml --device 0
#
# `batch` is for one device: divide it among several. `drops` are shares of the run's budget.
settings:
  model: psmnet
  batch: 12
  options: {loss: smooth-l1, loss_weights: [0.5, 0.7, 1], learning_rate: 0.001, crop_wh: [512, 256], augment: false, freeze_norm_after: 1}
runs:
  sceneflow: {dataset: sceneflow, from_scratch: true, epochs: 10}
  kitti2015:
    dataset: kitti2015
    weights: sceneflow
    epochs: 300
    options: {drops: [0.6667], drop_factor: 0.1}
