# GwcNet as Guo et al. trained it: Scene Flow, then KITTI 2015 (g) or KITTI 2012 (gc).
#
#   bt train stereo --recipe training/stereo/gwcnet.yaml --device 0
#
# `batch` is for one device: divide it among several. `drops` are shares of the run's budget.
settings:
  batch: 16
  options: {loss: smooth-l1, loss_weights: [0.5, 0.5, 0.7, 1], learning_rate: 0.001, crop_wh: [512, 256], augment: false, freeze_norm_after: 1}
runs:
  g-sceneflow: &sceneflow
    model: gwcnet-g
    dataset: sceneflow
    from_scratch: true
    epochs: 16
    options: {drops: [0.625, 0.75, 0.875]}
  g-kitti2015: &kitti
    model: gwcnet-g
    dataset: kitti2015
    weights: g-sceneflow
    epochs: 300
    options: {drops: [0.6667], drop_factor: 0.1}
  gc-sceneflow: {<<: *sceneflow, model: gwcnet-gc}
  gc-kitti2012: {<<: *kitti, model: gwcnet-gc, dataset: kitti2012, weights: gc-sceneflow}
