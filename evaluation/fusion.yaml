# What each of the paper's fusion settings is worth, with and without WLS.
segmentors: []
matchers: [sgbm-wls, sgbm]
trace: false
fusions:
  centroid: {}
  "m = 0": {neighbours: 0}
  "m = 24": {neighbours: 24}
  "k = 2": {mad_k: 2}
  "k = 6": {mad_k: 6}
  no MAD: {mad_k: null}
  all pixels: {sampling: polygon}
  "all pixels, no MAD": {sampling: polygon, mad_k: null}
