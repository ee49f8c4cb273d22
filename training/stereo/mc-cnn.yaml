# The shipped weights of MC-CNN fast, from the default simulated set. Its validation split picks the epoch.
#
#   bt train stereo --recipe training/stereo/mc-cnn.yaml --out runs/shipped
#   bt export runs/shipped/mc-cnn --out toolkit/stereo/survey/mc-cnn.onnx
runs:
  mc-cnn:
    from_scratch: true
    image_size: 960 # as sharp as real pairs, and the set stays in memory
    batch: 2
    options:
      crop_wh: [192, 32]
      window_wh: [320, 128]
      max_disparity_px: 64
      held_out: 9
      crops: 20
      steps: 3600
