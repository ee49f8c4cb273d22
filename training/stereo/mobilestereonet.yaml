# MobileStereoNet as Shamsafar et al. trained it: Scene Flow, then KITTI 2015.
#
#   bt train stereo --recipe training/stereo/mobilestereonet.yaml --device 0
#
# `batch` is for one device: divide it among several. `drops` are shares of the run's budget.
settings:
  batch: 8
  options: {loss: smooth-l1, loss_weights: [0.5, 0.5, 0.7, 1], learning_rate: 0.001, crop_wh: [512, 256], augment: false, freeze_norm_after: 1}
runs:
  2d-sceneflow: &sceneflow
    model: mobilestereonet-2d
    dataset: sceneflow
    from_scratch: true
    epochs: 20
    options: {drops: [0.5, 0.6, 0.7, 0.8]}
  2d-kitti2015: &kitti
    model: mobilestereonet-2d
    dataset: kitti2015
    weights: 2d-sceneflow
    epochs: 400
    options: {drops: [0.5], drop_factor: 0.1}
  3d-sceneflow: {<<: *sceneflow, model: mobilestereonet-3d}
  3d-kitti2015: {<<: *kitti, model: mobilestereonet-3d, weights: 3d-sceneflow}
