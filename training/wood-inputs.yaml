# The input ablation of Geckeler et al. 2024: U-Net on colour and depth, and on each alone.
#
#   bt train wood --recipe training/wood-inputs.yaml --dataset datasets/trees
#
# On a CPU add: --image-size 320 --set width=0.25 --set steps=500
settings:
  epochs: 20
  options: {disguise_share: 0}
runs:
  unet-rgbd: {model: unet, options: {input: rgbd}}
  unet-rgb: {model: unet, options: {input: rgb}}
  unet-depth: {model: unet, options: {input: depth}}
