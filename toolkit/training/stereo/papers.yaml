# Each network's loss, optimiser and Scene Flow schedule, as its paper gives them: the defaults of --set.
# `drops` are shares of the budget, so a schedule keeps its shape at any --epochs.
psmnet: {}
gwcnet-g: &gwcnet {drops: [0.625, 0.75, 0.875]} # epochs 10, 12 and 14 of 16
gwcnet-gc: *gwcnet
acvnet: {drops: [0.3125, 0.5, 0.625, 0.75, 0.875]} # epochs 20, 32, 40, 48 and 56 of 64
mobilestereonet-2d: &mobilestereonet {drops: [0.5, 0.6, 0.7, 0.8]} # epochs 10, 12, 14 and 16 of 20
mobilestereonet-3d: *mobilestereonet
raft-stereo: &raft
  loss: l1
  learning_rate: 0.0002
  weight_decay: 0.00001
  schedule: one-cycle
  gradient_clip: 1
  crop_wh: [720, 320]
raft-stereo-realtime: *raft
nerf-stereo: {<<: *raft, crop_wh: [768, 384]}
# The survey's networks share one optimiser, so these schedules are ours and not their papers'.
mc-cnn: &patches {learning_rate: 0.002, schedule: one-cycle, crop_wh: [384, 64]}
mc-cnn-accurate: {<<: *patches, learning_rate: 0.0005, window_wh: [192, 32], held_out: 4}
sgm-nets: *patches
dispnetc: {loss: l1, schedule: one-cycle}
gc-net: {loss: l1}
segstereo: {loss: l1, schedule: one-cycle}
ga-net: {crop_wh: [576, 240]}
hsmnet: {crop_wh: [768, 576]}
edgestereo: {loss: l1, schedule: one-cycle}
