# The recipe of the shipped wood-lite, of its baseline, and of the paper's other models at a size for a CPU.
# docs/wood.md is the model card.
#
#   bt dataset simulate --dataset datasets/trees --kind wood --split val --count 140
#   bt dataset simulate --dataset datasets/trees --kind wood --split train --count 5000
#   bt dataset simulate --dataset datasets/trees --kind wood --split test --count 45
#   bt train wood --recipe training/wood.yaml --dataset datasets/trees
#   cp runs/wood/wood/wood-lite/best.onnx toolkit/occlusion/wood-lite.onnx
settings:
  options: {optimiser: muon, val_frames: 70}
runs:
  lite-start:
    model: wood-lite
    options: {imagenet: true, steps: 6250, disguise_share: 0}
  wood-lite:
    weights: lite-start
    options: {steps: 1250, learning_rate: 0.0015}
  baseline-start:
    model: mask-baseline
    image_size: 320
    options: {width: 0.25, steps: 6250, disguise_share: 0}
  mask-baseline:
    weights: baseline-start
    options: {steps: 1250, learning_rate: 0.0015}
  unet: &small
    image_size: 320
    options: {width: 0.25, steps: 750, window_px: 128}
  transunet: *small
  esanet: *small
