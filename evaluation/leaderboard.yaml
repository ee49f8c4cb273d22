# Ranks every matcher that has weights, and every finished run, on simulated branches:
#   bt evaluate stereo --protocol evaluation/leaderboard.yaml
# Add real pairs with --dataset DIR, and your own checkpoints with --stereo FILE.
stage: stereo
datasets: [simulated]
matchers: [all]
published: true
