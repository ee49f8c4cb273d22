# Chooses SGBM's pre-processing. On training pairs, so that the test pairs stay unseen.
split: train
count: 24
segmentors: []
matchers:
  - {stereo: sgbm-wls, preprocess: none}
  - {stereo: sgbm-wls, preprocess: denoise}
  - {stereo: sgbm-wls, preprocess: equalise}
  - {stereo: sgbm-wls, preprocess: both}
trace: false
fusions:
  centroid: {}
  polygon: {sampling: polygon}
