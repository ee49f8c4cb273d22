# The recipe of the shipped ridge weights; docs/ridge.md is their model card.
#
#   bt train seg --recipe training/ridge.yaml
#   cp runs/seg/ridge/ridge/best.onnx toolkit/segmentation/ridge/ridge.onnx
#
# The frames come straight from the simulator and take 3 MB each on disk while it runs. The data set
# only gives the closing score.
runs:
  ridge:
    epochs: 12
    options: {start: imagenet, simulator_frames: 1060}
