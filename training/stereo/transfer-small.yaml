# transfer.yaml for one processor core: every set at a quarter of its size, small crops, and no KITTI 2012.
# It is sized for one pair each in datasets/sceneflow and datasets/kitti2015.
#
#   bt train stereo --recipe training/stereo/transfer-small.yaml
settings:
  model: psmnet
  image_size: 480
  batch: 3
  options:
    score_on: simulator
    score_size_px: 480
    max_disparity_px: 32
    crop_wh: [96, 32]
    window_wh: [160, 64]
    held_out: 16
    learning_rate: 0.0005
    augment: false
    freeze_norm_after: 0.75
    drops: [0.75]
    drop_factor: 0.2
runs:
  sceneflow:
    dataset: sceneflow
    from_scratch: true
    image_size: 240
    options: {head_start: true, steps: 120, crops: 360, shift_px: 10}
  kitti2015:
    dataset: kitti2015
    weights: sceneflow
    image_size: 310
    epochs: 100
    options: {crops: 3}
  kitti2015-branches:
    dataset: simulator
    weights: kitti2015
    options: {scenes: 60, crops: 14, steps: 560, near_weight: 6}
