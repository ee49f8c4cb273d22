# The four models of Geckeler et al. 2024 at full size, every sample augmented. This needs a GPU.
#
#   bt dataset simulate --dataset datasets/forest --kind wood --views 500 --count 45000
#   bt train wood --recipe training/wood-paper.yaml --dataset datasets/forest
settings:
  epochs: 20
  options: {window_px: 480, crop_share: 1, coarse_share: 1, disguise_share: 0}
runs:
  mask-baseline:
  unet:
  transunet:
  esanet:
