# Shows that the survey's networks learn: from random weights, each fits fit-few.yaml's three small pairs.
#
#   bt train stereo --recipe training/stereo/fit-few-survey.yaml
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
    schedule: drops
runs:
  dispnetc:
  gc-net:
  segstereo:
  ga-net:
  hsmnet:
    # Its finest volume has 8x6 cells here, and its coarsest too few for batch statistics.
    options: {enough: 1.1, freeze_norm_after: 0.05}
  edgestereo:
  # A stage matches even when untrained, and cannot learn pixels by heart. So these run for a fixed time,
  # and are to be compared with their own start.
  mc-cnn: &stage
    options: {steps: 60, enough: null}
  mc-cnn-accurate: *stage
  sgm-nets: *stage
