# The recipe of the shipped wood-lite, of its baseline, and of the paper's other models at a size for a CPU.
# docs/wood.md is the model card.
#
#   bt dataset simulate --dataset datasets/trees --kind wood --size 320x240 --split val --count 140
#   bt dataset simulate --dataset datasets/trees --kind wood --size 320x240 --split train --count 2000
#   bt dataset simulate --dataset datasets/trees --kind wood --split test --count 45
#   bt train wood --recipe training/wood.yaml --dataset datasets/trees
#   cp runs/wood/wood/wood-lite/best.onnx toolkit/occlusion/wood-lite.onnx
settings:
  image_size: 320
  options: {val_frames: 70}
runs:
  wood-lite:
    options: {imagenet: true, steps: 2500}
  mask-baseline:
    options: {width: 0.25, steps: 2500}
  unet:
    options: {width: 0.25, steps: 500, window_px: 96, val_frames: 14}
  transunet:
    options: {width: 0.25, steps: 500, window_px: 96, val_frames: 14}
  esanet:
    options: {width: 0.25, steps: 500, window_px: 96, val_frames: 14}
