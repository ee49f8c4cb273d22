# transfer.yaml for one processor core: images 480 px wide, small crops, and no KITTI 2012.
# It is sized for one pair each in datasets/sceneflow and datasets/kitti2015.
#
#   bt train stereo --recipe training/stereo/transfer-small.yaml
settings:
  model: psmnet
  image_size: 480
  batch: 2
  options: {score_on: simulator, max_disparity_px: 32, crop_wh: [128, 64], window_wh: [192, 96], held_out: 24}
runs:
  sceneflow:
    dataset: sceneflow
    image_size: 320
    from_scratch: true
    options: {steps: 300, crops: 200, drops: [0.8], drop_factor: 0.2}
  kitti2015:
    dataset: kitti2015
    weights: sceneflow
    epochs: 100
    options: {learning_rate: 0.001, freeze_norm_after: 1, crops: 2}
  kitti2015-branches:
    dataset: simulator
    weights: kitti2015
    options: {scenes: 150, crops: 4, steps: 900, learning_rate: 0.001, freeze_norm_after: 0.7, drops: [0.7], drop_factor: 0.15}
