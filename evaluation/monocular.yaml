# MiDaS and Depth Anything beside stereo, on one pair each at 1, 1.5 and 2 m:
#   bt evaluate stereo --protocol evaluation/monocular.yaml
stage: stereo
count: 3
matchers: [sgbm-wls]
monocular: [midas, depth-anything]
