# Adapting without truth: a small network from Scene Flow meets unlabelled pairs of simulated pines, in each
# of the three ways. True disparity only scores the runs, on other scenes. Sized for one processor core.
#
#   bt train stereo --recipe training/stereo/adapt.yaml
settings:
  model: mobilestereonet-3d
  dataset: simulator:pine
  weights: sceneflow
  image_size: 480
  batch: 2
  options:
    score_on: simulator:pine
    scenes: 60
    max_disparity_px: 32
    crop_wh: [112, 48]
    window_wh: [160, 80]
    held_out: 24
    steps: 300
    crops: 5
    learning_rate: 0.001
    freeze_norm_after: 0.7
    drops: [0.7]
    drop_factor: 0.2
runs:
  sceneflow: {dataset: sceneflow, image_size: 320, weights: null, from_scratch: true, options: {crops: 200}}
  self: {options: {supervision: self}}
  distil: {options: {teacher: thin}}
  nerf: {options: {supervision: nerf}}
