# The branch paper's transfer study: PSMNet on Scene Flow, then 100 epochs of KITTI 2012 or 2015, then
# branches. Every stage is scored on the test split of --dataset, which needs true disparity.
#
#   bt train stereo --recipe training/stereo/transfer.yaml --dataset DIR --device 0
#
# transfer-small.yaml is the same study at a processor's scale.
settings:
  model: psmnet
  epochs: 100
  batch: 12
  options: {score_on: dataset}
runs:
  sceneflow: {dataset: sceneflow, from_scratch: true, epochs: 10, options: {augment: false}}
  kitti2012: &kitti
    dataset: kitti2012
    weights: sceneflow
    options: {learning_rate: 0.001, freeze_norm_after: 1, augment: false}
  kitti2015: {<<: *kitti, dataset: kitti2015}
  branches: {weights: sceneflow}
  kitti2012-branches: {weights: kitti2012}
  kitti2015-branches: {weights: kitti2015}
