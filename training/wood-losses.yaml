# The loss ablation of Geckeler et al. 2024: U-Net with each regression loss, the baseline with each mask loss.
#
#   bt train wood --recipe training/wood-losses.yaml --dataset datasets/trees
#
# docs/wood.md has settings for a CPU.
settings:
  epochs: 20
  options: {disguise_share: 0}
runs:
  unet-mse: {model: unet, options: {loss: mse}}
  unet-rmse: {model: unet, options: {loss: rmse}}
  unet-log-rmse: {model: unet, options: {loss: log-rmse}}
  unet-smooth-l1: {model: unet, options: {loss: smooth-l1}}
  unet-adaptive-smooth-l1: {model: unet, options: {loss: adaptive-smooth-l1}}
  unet-mse-ce: {model: unet, options: {loss: mse-ce}}
  baseline-cross-entropy: {model: mask-baseline, options: {loss: cross-entropy}}
  baseline-dice: {model: mask-baseline, options: {loss: dice}}
  baseline-focal: {model: mask-baseline, options: {loss: focal}}
  baseline-tversky: {model: mask-baseline, options: {loss: tversky}}
