# Adapting without truth: a small network from Scene Flow meets unlabelled pairs of simulated pines, in each
# of the three ways. True disparity only scores the runs, on other scenes. Sized for one processor core,
# with both sets at a quarter of their size.
#
#   bt train stereo --recipe training/stereo/adapt.yaml
settings:
  model: mobilestereonet-3d
  dataset: simulator:pine
  weights: sceneflow
  image_size: 480
  batch: 3
  options:
    score_on: simulator:pine
    score_size_px: 480
    scenes: 50
    held_out: 16
    max_disparity_px: 32
    crop_wh: [96, 32]
    window_wh: [160, 64]
    augment: false
    steps: 200
    crops: 12
    learning_rate: 0.002
    near_weight: 8
    freeze_norm_after: 0.7
    drops: [0.7]
    drop_factor: 0.15
runs:
  sceneflow:
    dataset: sceneflow
    image_size: 240
    weights: null
    from_scratch: true
    options: {head_start: true, steps: 150, crops: 450, shift_px: 10}
  distil: {options: {teacher: thin, steps: 300, crops: 18}}
  distil-longer:
    weights: distil
    seed: 1
    options: {teacher: thin, steps: 220, crops: 14, learning_rate: 0.0007, near_weight: 16, drops: [0.6], freeze_norm_after: 0.6}
  self: {options: {supervision: self}}
  nerf: {options: {supervision: nerf}}
