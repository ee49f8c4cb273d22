# RAFT-Stereo as Tosi et al. trained it, on their rendered triplets and with no true disparity.
#
#   bt train stereo --recipe training/stereo/nerf-stereo.yaml --dataset TRIPLETS --device 0
runs:
  nerf-stereo:
    from_scratch: true
    batch: 2
    options: {supervision: nerf, learning_rate: 0.0002, weight_decay: 0.00001, schedule: one-cycle, gradient_clip: 1, crop_wh: [768, 384], steps: 200000}
