# The recipe of the shipped joint weights; docs/joint.md is their model card.
#
#   bt train joint --recipe training/joint.yaml
#   cp runs/joint/joint/joint/best.onnx toolkit/stereo/joint.onnx
#
# A new stereo head on the shipped ridge, which stays as it is. The pairs come straight from the simulator
# and take 6 MB each on disk while it runs. The data set only gives the closing score.
runs:
  joint:
    weights: ridge
    epochs: 5
    options: {encoder: frozen, simulator_pairs: 300}
