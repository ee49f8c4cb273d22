"""Ultralytics' mask loss, computed only where it counts.

The original scores every anchor over the whole image and then zeroes all but its box. With masks fine
enough for thin branches, that takes gigabytes for each image.
"""

import torch
from torch import Tensor
from torch.nn import functional


def windowed_mask_loss(
    assigned: Tensor,
    masks: Tensor,
    instance_of_anchor: Tensor,
    boxes_px: Tensor,
    image_of_mask: Tensor,
    prototypes: Tensor,
    coefficients: Tensor,
    size_hw: Tensor,
) -> Tensor:
    """Stands in for `v8SegmentationLoss.calculate_segmentation_loss` with one mask an instance.

    assigned, instance_of_anchor: (B, A). masks: (N, H, W). boxes_px: (B, A, 4), corners in an image of
    `size_hw`. image_of_mask: (N, 1). prototypes: (B, C, H, W). coefficients: (B, A, C).
    """
    height, width = prototypes.shape[2:]
    grid = torch.arange(height * width, device=prototypes.device).view(height, width)
    boxes = boxes_px / size_hw[[1, 0, 1, 0]]
    total = prototypes.new_zeros(())
    for image, basis in enumerate(prototypes.flatten(2).unbind()):
        anchors = assigned[image].nonzero()[:, 0]
        owners = instance_of_anchor[image, anchors]
        groups = [(int(owner), anchors[owners == owner]) for owner in owners.unique()]
        if not groups:
            continue
        corners = boxes[image, torch.stack([group[0] for _, group in groups])]
        areas = (corners[:, 2:] - corners[:, :2]).prod(1) * (height * width)
        windows = (corners * corners.new_tensor([width, height] * 2)).ceil().clamp(min=0).int().tolist()
        pixels = [grid[y0:y1, x0:x1].flatten() for x0, y0, x1, y1 in windows]
        # One gather an image: each slice of its own would cost a full-size gradient.
        parts = basis.index_select(1, torch.cat(pixels)).split([len(inside) for inside in pixels], dim=1)
        truth, weights = masks[image_of_mask[:, 0] == image].flatten(1), coefficients[image]
        for (owner, group), inside, part, area in zip(groups, pixels, parts, areas, strict=True):
            logits = weights[group] @ part
            target = truth[owner, inside].expand_as(logits)
            total = (
                total + functional.binary_cross_entropy_with_logits(logits, target, reduction="sum") / area
            )
    return total / assigned.sum()
