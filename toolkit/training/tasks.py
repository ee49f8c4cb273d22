"""The table of what can be trained. A task's `train(job)` is called in a process of its own."""

from toolkit.base.extras import require

TASKS = {
    "seg": "toolkit.training.segmentors:train",
    "stereo": "toolkit.training.stereo.trainer:train",
    "joint": "toolkit.training.joint.trainer:train",
    "wood": "toolkit.training.wood.trainer:train",
}


def require_loop() -> None:
    """Stops with the install command unless the training loop can run here."""
    for module in ("torch", "lightning", "timm", "albumentations", "tensorboard", "safetensors"):
        require(module, "train")
