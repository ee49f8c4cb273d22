# The input ablation of Geckeler et al. 2024: U-Net on colour and depth, and on each alone.
#
#   bt train wood --recipe training/wood-inputs.yaml --dataset datasets/trees
#
# docs/wood.md has settings for a CPU.
settings:
  epochs: 20
  options: {disguise_share: 0}
runs:
  unet-rgbd: {model: unet, options: {input: rgbd}}
  unet-rgb: {model: unet, options: {input: rgb}}
  unet-depth: {model: unet, options: {input: depth}}
