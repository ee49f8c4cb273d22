# What `bt evaluate` runs with no protocol, spelt out as a start for your own.
split: test
count: null       # all pairs
segmentors: null  # the shipped model and the data set's finished runs; the labels are always scored
matchers: null    # sgbm-wls and the data set's finished runs
trace: true
fusions:          # the first one gets the report's pictures
  centroid: {sampling: centroid, spacing_px: 12, neighbours: 8, mad_k: 3}
  polygon: {sampling: polygon, mad_k: 3}
  "centroid, no MAD": {sampling: centroid, mad_k: null}
  "all pixels, no MAD": {sampling: polygon, mad_k: null}
nearest_m: 0.4
reach_m: 3.0
seed: 0
