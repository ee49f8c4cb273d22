# Shows that each network learns: from random weights, it fits three small pairs of simulated pines.
#
#   bt train stereo --recipe training/stereo/fit-few.yaml
#
# The best constant disparity is 3.0 px off. A run stops as soon as its error is under `enough`.
settings:
  dataset: simulator:pine
  from_scratch: true
  image_size: 320
  batch: 3
  options:
    overfit: 3
    crop_wh: [64, 48]
    window_wh: [64, 48]
    max_disparity_px: 32
    crops: 20
    steps: 600
    enough: 0.9
    drops: []
runs:
  psmnet:
  gwcnet-g:
  gwcnet-gc:
  acvnet:
  mobilestereonet-2d:
  mobilestereonet-3d:
  raft-stereo-realtime: &raft
    options: {schedule: drops, network: {train_iterations: 3, iterations: 3}}
  raft-stereo: *raft
  nerf-stereo:
    seed: 1 # with true disparity it is raft-stereo, so it at least starts elsewhere
    options: {supervision: truth, schedule: drops, network: {train_iterations: 3, iterations: 3}}
