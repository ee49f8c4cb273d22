#!/usr/bin/env bash
# Makes datasets/pines and datasets/cherries, split by tree, for docs/ridge-vs-yolo.md.
# Usage: training/ridge-vs-yolo-photos.sh FOLDER, which holds loblolly-pine/ and dormant-cherry/.
set -euo pipefail
export LC_ALL=C
pines=$1/loblolly-pine/valid cherries=$1/dormant-cherry
declare -A files

# Pines are numbered in name order. Each tree that was photographed more than once falls into train.
number=0
for image in "$pines"/*.jpg; do
  case $((number++)) in
    1 | 3 | 5 | 9 | 20 | 27 | 29 | 31 | 33) split=test ;;
    0 | 21 | 30) split=val ;;
    *) split=train ;;
  esac
  files[pines-$split]+=$image$'\n'
done

# Cherries come in runs of one tree or two. The sunset trees and number 28 recur, all within train.
for image in "$cherries"/images/*.jpg; do
  case $(basename "$image" .jpg) in
    16[5-9] | 1[78]? | 19[0-6] | 21[1-9] | 22?) split=test ;;
    11[7-9] | 12[0-7]) split=val ;;
    *) split=train ;;
  esac
  files[cherries-$split]+=$image$'\n'
done

for split in train val test; do
  mapfile -t images < <(printf %s "${files[pines-$split]}")
  bt dataset add "${images[@]}" --single --dataset datasets/pines --split $split \
    --labels "$pines/_annotations.coco.json" --map Limb=branch --map Trunk=trunk
  mapfile -t images < <(printf %s "${files[cherries-$split]}")
  bt dataset add "${images[@]}" --single --dataset datasets/cherries --split $split \
    --labels "$cherries/masks" --map '#800000=trunk' --map '#008000=branch' --map '#000080=branch'
done
