# transfer.yaml for one processor core: small images and crops, and no KITTI 2012.
# It is sized for one pair each in datasets/sceneflow and datasets/kitti2015.
#
#   bt train stereo --recipe training/stereo/transfer-small.yaml
settings:
  model: psmnet
  image_size: 480
  batch: 2
  options:
    score_on: simulator
    max_disparity_px: 32
    crop_wh: [112, 48]
    window_wh: [160, 80]
    held_out: 16
    learning_rate: 0.001
    freeze_norm_after: 0.75
    drops: [0.75]
    drop_factor: 0.2
runs:
  sceneflow:
    dataset: sceneflow
    from_scratch: true
    options: {steps: 300, crops: 300, shift_px: 20}
  kitti2015:
    dataset: kitti2015
    weights: sceneflow
    epochs: 100
    options: {crops: 2}
  kitti2015-branches:
    dataset: simulator
    weights: kitti2015
    options: {scenes: 60, crops: 10, steps: 600, near_weight: 5}
